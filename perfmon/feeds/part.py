"""Part of a source, with as much of what came before as its verdicts depend on."""

import math
from collections.abc import Iterator

from perfmon.errors import PerfmonError
from perfmon.model.devices import HISTORY
from perfmon.moments import find_moment, parse_offset
from perfmon.monitor import Monitor
from perfmon.recording.reader import DISORDER_SECONDS
from perfmon.recording.source import Source
from perfmon.samples import CUT_SOURCE, REPEAT_SECONDS, LeadIn, Sample, Tick
from perfmon.samples.run import RunResult

LONGEST_LEAD_IN_TICKS = 1800  # a hang that is older is found afresh, as when perfmon starts in one


def part_of(source: Source, start: str | None, end: str | None) -> Source:
    """The times are as people type them. An end past the source's own is its end."""
    if start is None and end is None:
        return source
    first, last = source.span()
    since = first if start is None else _moment("start", start, first, last)
    until = math.inf if end is None else _end_moment(end, first, last)
    if until <= since:
        raise PerfmonError(f"the end, {end}, is not after the start")
    return Part(source, since, until)


def _moment(name: str, typed: str, first: float, last: float) -> float:
    try:
        return find_moment(typed, first, last)
    except ValueError as error:
        raise PerfmonError(f"{name}: {error}") from error


def _end_moment(typed: str, first: float, last: float) -> float:
    try:
        return _moment("end", typed, first, last)
    except PerfmonError:
        if parse_offset(typed) is None:
            raise
        return math.inf


class Part:
    """A Source. Unless it starts where its source does, its first sample is a `LeadIn`."""

    def __init__(self, source: Source, start: float, end: float) -> None:
        self._source, self._end = source, end
        opening = next(source.samples())
        ticks = (sample for sample in source.samples(start) if isinstance(sample.reading, Tick))
        first_tick = next(ticks, None)
        if not first_tick or not isinstance(first_tick.reading, Tick) or first_tick.time > end:
            raise PerfmonError("the recording has no readings between the start and the end")
        self._has_lead_in = start > source.span()[0] or isinstance(opening.reading, LeadIn)
        self._start = first_tick.time if self._has_lead_in else start
        self._lead_in_start = _lead_in_start(source, start, first_tick.reading.interval)

    def span(self) -> tuple[float, float]:
        return self._start, min(self._end, self._source.span()[1])

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        is_marked = not self._has_lead_in
        for sample in self._source.samples(max(since or 0.0, self._lead_in_start)):
            if sample.time > self._end + DISORDER_SECONDS:
                return
            if sample.time > self._end or isinstance(sample.reading, LeadIn):
                continue
            if self._has_lead_in and isinstance(sample.reading, RunResult):
                continue  # its totals are those of the whole run
            if not is_marked:
                is_marked = True
                yield Sample("", CUT_SOURCE, sample.time, sample.wall, LeadIn(self._start))
            yield sample


def _lead_in_start(source: Source, start: float, interval: float) -> float:
    """A few minutes before the oldest trouble that stands at `start`, or that may come again after it."""
    warm_up = max(HISTORY * interval, REPEAT_SECONDS + DISORDER_SECONDS)
    earliest = start - max(LONGEST_LEAD_IN_TICKS * interval, warm_up)
    monitor = Monitor()
    for sample in source.samples(earliest):
        if sample.time >= start:
            break
        monitor.add(sample)
    began = [episode.start for episode in monitor.ledger.standing]
    began += [episode.start for episode in monitor.episodes if episode.dips and episode.recurs_at(start)]
    return max(earliest, min(began, default=start) - warm_up)
