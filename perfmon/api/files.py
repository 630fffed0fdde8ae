"""What `replay` and `report` share: how files are named, and how a bad one is refused."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from perfmon.errors import TOO_LARGE, PerfmonError

File = str | os.PathLike[str]


def as_paths(files: Iterable[File | Iterable[File]]) -> list[Path]:
    """Each argument is a file, or several, as `glob` gives them."""
    paths: list[Path] = []
    for given in files:
        group = [given] if isinstance(given, str | os.PathLike) else given
        paths += [Path(os.path.expanduser(file)) for file in group]
    if not paths:
        raise PerfmonError("no file was given")
    return paths


@contextlib.contextmanager
def refusing_bad_input() -> Iterator[None]:
    """What the command prints as one line is a PerfmonError here."""
    try:
        yield
    except OverflowError as error:
        raise PerfmonError(TOO_LARGE) from error
    except OSError as error:
        raise PerfmonError(str(error)) from error
