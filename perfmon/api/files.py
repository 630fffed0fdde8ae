"""What `replay` and `report` share: how files are named, and how a bad one is refused."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from io import IOBase
from pathlib import Path

from perfmon.errors import TOO_LARGE, PerfmonError
from perfmon.text import clip

File = str | os.PathLike[str]


def as_paths(files: Iterable[File | Iterable[File]]) -> list[Path]:
    """Each argument is a file, or several, as `glob` gives them."""
    paths: list[Path] = []
    for given in files:
        if isinstance(given, Iterable) and not isinstance(given, str | bytes | IOBase):
            paths += map(_as_path, given)
        else:
            paths.append(_as_path(given))
    if not paths:
        raise PerfmonError("no file was given")
    return paths


def _as_path(file: object) -> Path:
    if not isinstance(file, str | bytes | os.PathLike) or "\0" in os.fsdecode(file):
        raise PerfmonError(f"expected the path of a file, not {clip(repr(file), 60)}")
    return Path(os.path.expanduser(os.fsdecode(file)))


@contextlib.contextmanager
def refusing_bad_input() -> Iterator[None]:
    """What the command prints as one line is a PerfmonError here."""
    try:
        yield
    except OverflowError as error:
        raise PerfmonError(TOO_LARGE) from error
    except OSError as error:
        raise PerfmonError(str(error)) from error
