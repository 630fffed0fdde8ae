"""The feed of a vendor tool's saved output."""

import contextlib
import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from perfmon.errors import PerfmonError
from perfmon.moments import DATELESS_SECONDS, LAST_DATE
from perfmon.parsers.job_output import Line, make_line
from perfmon.parsers.logs.base import LogReader
from perfmon.parsers.logs.clock import timed_samples
from perfmon.parsers.logs.formats import FORMATS
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.vendor_logs import LINES_TO_RECOGNISE, Log
from perfmon.samples import NOTE_SOURCE, Sample

MAX_LINE_CHARACTERS = 1 << 20
END_BYTES = 32 << 10  # this much of each end of a long log tells its span
TOOLS = ", ".join(sorted({kind.tool for kind in FORMATS}))
FOREIGN = f"not a recording, nor a log of {TOOLS} with a reading in its first {LINES_TO_RECOGNISE:,} lines"


def read_vendor_log(path: Path) -> Iterator[Sample]:
    """Each interval's reading, then its Tick. A log with no times starts at time 0."""
    return (sample for sample in LogFile(path).samples() if sample.source != NOTE_SOURCE)


class LogFile:
    """A Source that parses the file anew for each stream, and keeps nothing. It suits one pass."""

    def __init__(self, path: Path, columns: Sequence[str] | None = None, node: str | None = None) -> None:
        """`node` tells it from the other files of a run. Without one, it stands under the file's name."""
        self.path = path
        self._columns, self._node = columns, node
        self._format: type[LogReader] | None = None  # once a pass has found it
        self._span: tuple[float, float] | None = None

    def samples(self, since: float | None = None) -> Generator[Sample, None, None]:
        """The note of what was not read, if there is one, comes before the last Tick."""
        with self._opened() as file:
            samples, notes = self._parse(_lines(file))
            last = next(samples, None)
            if last is None:
                raise PerfmonError(FOREIGN)
            for sample in samples:
                if since is None or last.time >= since:
                    yield last
                last = sample
        if since is None or last.time >= since:
            if note := notes.text():
                message = f"{self.path.name}: {note}" if self._node else note
                yield Sample("", NOTE_SOURCE, last.time, last.wall, message=message)
            yield last

    def span(self) -> tuple[float, float]:
        """A long log's is read from its two ends or, if they have no dates, estimated from its size."""
        if self._span is None:
            self._span = self._find_span()
        return self._span

    def _find_span(self) -> tuple[float, float]:
        with contextlib.closing(self.samples()) as samples:
            first = next(samples)
            return self._span_by_ends() or (first.time, deque(chain([first], samples), maxlen=1)[0].time)

    def _span_by_ends(self) -> tuple[float, float] | None:
        with self._opened() as file:
            size = os.fstat(file.fileno()).st_size
            if size < 8 * END_BYTES:
                return None
            head, times = self._first_times(_lines(file))
            tail = os.pread(file.fileno(), END_BYTES, size - END_BYTES).decode(errors="replace")
        if not times:
            return None
        first, reached = times[0], times[-1]
        rest = [make_line(0, text + "\n") for text in tail.replace("\r", "").split("\n")[1:-1]]
        samples = self._try_to_parse(head + rest)
        # With no dates in it, the tail only adds an interval or less for each of its lines.
        if samples and samples[-1].time > DATELESS_SECONDS and samples[-1].time - reached > len(rest):
            return first, samples[-1].time
        return first, first + (reached - first) * size / sum(len(line.text) + 1 for line in head)

    def _first_times(self, lines: Iterator[Line]) -> tuple[list[Line], list[float]]:
        """Enough lines for several intervals, and their times. A job may print much before its first."""
        head: list[Line] = []
        while len(head) < 2 * LINES_TO_RECOGNISE and (more := list(islice(lines, max(len(head), 4)))):
            head += more
            if sum(len(line.text) for line in head) >= END_BYTES:
                times = sorted({sample.time for sample in self._try_to_parse(head)})
                if len(times) > 2:
                    return head, times
        return head, []

    def _try_to_parse(self, lines: Sequence[Line]) -> list[Sample]:
        """What is wrong with the file is told by the pass over all of it."""
        try:
            return list(self._parse(iter(lines))[0])
        except PerfmonError:
            return []

    def _parse(self, lines: Iterator[Line]) -> tuple[Iterator[Sample], Notes]:
        first = next((line for line in lines if line.text.strip()), None)
        if first is None:
            raise PerfmonError("the file is empty")
        prefix, saved = f"{self._node} " if self._node else "", self._day_saved()
        log = Log(chain([first], lines), self._columns, prefix, self._format, saved)
        self._format = log.format or self._format
        return timed_samples(log.intervals(), self._node or self.path.stem, log.notes, saved), log.notes

    def _day_saved(self) -> date:
        """Some archives and stores give every file the time 0."""
        modified = self.path.stat().st_mtime
        return date.fromtimestamp(modified) if DATELESS_SECONDS < modified < LAST_DATE else date.today()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding="utf-8-sig", errors="replace") as file:
                yield file
        except OSError as error:
            raise PerfmonError(f"cannot read {self.path}: {error.strerror}") from error
        except PerfmonError as error:
            raise PerfmonError(f"{self.path}: {error}") from error


def _lines(file: TextIO) -> Iterator[Line]:
    for number, text in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
        if number == 1 and "\0" in text:
            raise PerfmonError("not a recording, and not UTF-8 text; unpack a log, or save it as UTF-8")
        if len(text) > MAX_LINE_CHARACTERS:
            raise PerfmonError(f"line {number} is longer than the limit of 1 MiB")
        yield make_line(number, text)
