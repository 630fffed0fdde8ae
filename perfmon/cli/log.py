"""`--log FILE`: perfmon's own log, for finding out why it misbehaves."""

import logging
import platform
import re
from pathlib import Path

import click

from perfmon.errors import PerfmonError

FORMAT = "%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"
_FIRST_LINE = re.compile(rb"[-0-9]+ [:,0-9]+ [0-9]+ INFO perfmon")

log = logging.getLogger("perfmon")
log.addHandler(logging.NullHandler())


def start_log(path: Path) -> None:
    """Append to the file, so that the tasks of one launch can share it."""
    from importlib.metadata import version

    try:
        _check_is_log(path)
        handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise PerfmonError(f"cannot write the log {path}: {error.strerror}") from error
    handler.setFormatter(logging.Formatter(FORMAT))
    logging.raiseExceptions = False  # a full disk must not print over the dashboard
    logging.getLogger().addHandler(handler)  # the root's, so that asyncio's complaints are kept too
    log.setLevel(logging.INFO)
    log.info(
        "perfmon %s, Python %s, Linux %s",
        version("perfmon-tui"),
        platform.python_version(),
        platform.release(),
    )


def _check_is_log(path: Path) -> None:
    """`perfmon report --log run.jsonl.gz` must not damage the recording."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(100)
    if start and not _FIRST_LINE.match(start):
        raise PerfmonError(f"{path} exists and is not a log of perfmon's: give --log another file")


def _start(ctx: click.Context, param: click.Parameter, path: Path | None) -> None:
    if path:
        start_log(path)
        ctx.meta["log"] = str(path)  # for a command that hands over to another process


log_option = click.option(
    "--log",
    type=click.Path(path_type=Path),
    metavar="FILE",
    expose_value=False,
    callback=_start,
    help="Append perfmon's own log to this file.",
)
