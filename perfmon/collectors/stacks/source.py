"""Looks up what the innermost lines of stacks call. `loss.item()` or `file.read()` leaves no frame."""

import itertools
import time
from functools import lru_cache

from msgspec.structs import replace

from perfmon.collectors.system import procfs
from perfmon.collectors.system.files import regular_file
from perfmon.model.code import is_standard
from perfmon.parsers.py_spy import called_names
from perfmon.samples.stacks import Frame, ProcessStacks
from perfmon.units import MIB

MAX_SOURCE_BYTES = 2 * MIB
CLOCK_SLACK_SECONDS = 1.0


def with_calls(process: ProcessStacks) -> ProcessStacks:
    stat = procfs.stat(process.trainer or process.pid)  # a worker runs the code that its trainer loaded
    if not stat:
        return process
    started = time.time() - (procfs.uptime() - stat.started)
    frames = list(process.frames)
    for place in {stack[-1] for stack in process.stacks}:
        frames[place] = replace(frames[place], calls=_calls(process.pid, frames[place], started))
    return replace(process, frames=tuple(frames))


def _calls(pid: int, frame: Frame, started: float) -> tuple[str, ...]:
    if not frame.path.endswith(".py") or is_standard(frame.path) or frame.line < 1:
        return ()
    path = f"/proc/{pid}/root{frame.path}" if frame.path[0] == "/" else f"/proc/{pid}/cwd/{frame.path}"
    status = regular_file(path)
    if not status or status.st_size > MAX_SOURCE_BYTES:
        return ()
    if status.st_mtime > started + CLOCK_SLACK_SECONDS:
        return ()  # edited since the launch, so its lines have moved
    return _calls_on_line(path, frame.line, status.st_mtime)


@lru_cache(maxsize=1024)
def _calls_on_line(path: str, line: int, modified: float) -> tuple[str, ...]:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return called_names(next(itertools.islice(file, line - 1, None), ""))
    except OSError:
        return ()
