"""The feed of a vendor tool's saved output: sntilestat, nvidia-smi or rocm-smi."""

from collections.abc import Iterator
from itertools import chain, count, pairwise
from pathlib import Path
from typing import TextIO

from msgspec.structs import replace

from perfmon.errors import PerfmonError
from perfmon.parsers.values import without_colours
from perfmon.parsers.vendor_lines import Interval, Line
from perfmon.parsers.vendor_logs import read_intervals
from perfmon.samples import GAP_SOURCE, Sample, Status, Tick
from perfmon.samples.devices import Tiles

MAX_LINE_CHARACTERS = 1 << 20
GAP_FACTOR = 3  # a step this many times the usual one is a pause in the log, not a long interval
FOREIGN = (
    "not a recording, nor a log of sntilestat, of rocm-smi --json, "
    "or of nvidia-smi --query-gpu, dmon or pmon with its header"
)


def read_vendor_log(path: Path) -> Iterator[Sample]:
    """Each interval's reading, then its Tick. A log with no times starts at time 0."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = _lines(file)
            first = next((line for line in lines if line.text.strip()), None)
            if first is None:
                raise PerfmonError("the file is empty")
            yield from _samples(read_intervals(chain([first], lines)), path.stem)
    except OSError as error:
        raise PerfmonError(f"cannot read {path}: {error.strerror}") from error
    except PerfmonError as error:
        raise PerfmonError(f"{path}: {error}") from error


def _lines(file: TextIO) -> Iterator[Line]:
    for number in count(1):
        text = file.readline(MAX_LINE_CHARACTERS + 1)
        if not text:
            return
        if number == 1 and "\0" in text:
            raise PerfmonError("not a recording, and not UTF-8 text; unpack a log, or save it as UTF-8")
        if len(text) > MAX_LINE_CHARACTERS:
            raise PerfmonError(f"line {number} is longer than the limit of 1 MiB")
        yield Line(number, without_colours(text).replace("\xa0", " ").rstrip("\n"))  # as a paste leaves them


def _samples(intervals: Iterator[Interval], name: str) -> Iterator[Sample]:
    """Where the log's clock steps back or wraps, time goes on by one interval and only `wall` steps."""
    time: float | None = None
    seconds = behind = None  # the usual step, and the one from the interval before
    for interval, following in pairwise(chain(intervals, [None])):
        assert interval is not None
        ahead = _step(interval, following)
        if behind is not None and ahead is not None and behind < 0 > ahead:
            raise PerfmonError("its times run backwards; put the oldest rows first")
        steps = [step for step in (behind, ahead, seconds) if step and step > 0]
        seconds = next((step for step in steps if step < GAP_FACTOR * min(steps[:2])), interval.seconds)
        if time is None:
            time = interval.time or seconds  # a reading ends its interval, and time 0 means no tick yet
        else:
            time += behind if behind and behind > 0 else seconds if behind != 0 else 0
        behind = ahead
        reading, node = interval.reading, interval.node or name
        if isinstance(reading, Tiles):
            source, reading = "sntilestat", replace(reading, seconds=seconds)
        else:
            source = "rocm-smi" if reading.gpus[0].vendor == "amd" else "nvidia-smi"
        time = round(time, 3)
        wall = time if interval.time is None else round(interval.time, 3)
        if interval.damaged_line:
            message = f"left out damaged JSON at line {interval.damaged_line}"
            yield Sample(node, GAP_SOURCE, time, wall, None, Status.FAILED, message)
        yield Sample(node, source, time, wall, reading)
        yield Sample(node, "clock", time, wall, Tick(seconds))
    if time is None:
        raise PerfmonError(FOREIGN)


def _step(interval: Interval, following: Interval | None) -> float | None:
    if following is None or interval.time is None or following.time is None:
        return None
    return round(following.time - interval.time, 3)
