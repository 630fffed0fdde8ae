"""Moves a Monitor through stored samples."""

from array import array
from collections.abc import Iterator, Sequence

from perfmon.causes import PERIODIC, WARNINGS
from perfmon.diagnosis.episodes import Episode
from perfmon.model.devices import HISTORY
from perfmon.monitor import Monitor
from perfmon.recording.source import Source
from perfmon.samples import REPEAT_SECONDS, Sample, Tick

MOST_WARM_UP_TICKS = 2000  # of all nodes together, so that a seek among many nodes stays quick


class Rounds:
    """A source's samples, each node's round at a time. It picks up what is appended later."""

    def __init__(self, source: Source, since: float | None) -> None:
        self._source = source
        self._samples: Iterator[Sample] | None = source.samples(since)
        self._since = since
        self._last: Sample | None = None
        self._next: list[Sample] = []

    def peek(self) -> float | None:
        """When the next round ends, or None if there is none yet."""
        if not self._next:
            self._next = self._read()
        return self._next[-1].time if self._next else None

    def take(self) -> list[Sample]:
        self.peek()
        taken, self._next = self._next, []
        return taken

    def _read(self) -> list[Sample]:
        if self._samples is None:
            since = self._last.time + 0.0005 if self._last else self._since
            self._samples = self._source.samples(since)
        found = []
        for sample in self._samples:
            found.append(sample)
            if isinstance(sample.reading, Tick):
                self._last = sample
                return found
        self._samples = None
        return []


class Player:
    def __init__(self, source: Source, job: str | None = None) -> None:
        self._source = source
        self.monitor = Monitor(job, charts=True)
        self._rounds = Rounds(source, None)

    @property
    def next_time(self) -> float | None:
        return self._rounds.peek()

    def step(self) -> bool:
        """Go on to the next frame. False at the end."""
        while samples := self._rounds.take():
            if sum(map(self.monitor.add, samples)):
                return True
        return False

    def advance(self, until: float) -> bool:
        """Play every round that ends by then. True if a new frame is due."""
        frames = 0
        while (time := self._rounds.peek()) is not None and time <= until:
            frames += sum(map(self.monitor.add, self._rounds.take()))
        return frames > 0

    def seek(self, time: float, known: Sequence[Episode] = ()) -> None:
        """Start afresh a few minutes earlier, so that charts and verdicts are as they were then."""
        old = self.monitor
        interval = max((node.interval for node in old.nodes), default=1.0)
        ticks = min(HISTORY, MOST_WARM_UP_TICKS / max(1, len(old.nodes)))
        warm_up = max(
            ticks * interval, min(REPEAT_SECONDS, 30 * interval) if ticks < HISTORY else REPEAT_SECONDS
        )
        warm_up = max(
            warm_up,
            min(_two_periods(time, known), MOST_WARM_UP_TICKS / 2 / max(1, len(old.nodes)) * interval),
        )
        if not old.now or not old.now <= time <= old.now + warm_up:
            self.monitor = Monitor(old.job, charts=True)
            self.monitor.inherit_layout(old)
            self._rounds = Rounds(self._source, time - warm_up)
        self.advance(time - 1.5 * interval)
        self.monitor.ledger.backdate(known)
        self.advance(time)
        if not self.monitor.now:
            self.step()


def _two_periods(time: float, known: Sequence[Episode]) -> float:
    """A finding stands between slow periodic dips only if two of them have been seen."""
    periods = (
        e.period for e in known if e.cause in PERIODIC and e.period and e.start < time < e.end + e.period
    )
    return 2.5 * max(periods, default=0.0)


class Stalls:
    """When some node was stalled, as flat arrays: a long run has many."""

    def __init__(self) -> None:
        self.starts, self.ends = array("d"), array("d")
        self._open = False

    def note(self, monitor: Monitor) -> None:
        ages = [
            finding.duration_seconds or 0.0
            for findings in monitor.findings.values()
            for finding in findings
            if finding.cause not in WARNINGS
        ]
        if ages and self._open:
            self.ends[-1] = monitor.now
        elif ages:
            # A periodic episode that reopens is as old as its first dip, so do not go back that far.
            start = monitor.now - min(10.0, max(ages))
            self.starts.append(max(start, self.ends[-1]) if self.ends else start)
            self.ends.append(monitor.now)
        self._open = bool(ages)


class Survey:
    """One pass over the whole source, a little at a time, for the scrubber and the events."""

    def __init__(self, source: Source, job: str | None = None) -> None:
        self.monitor = Monitor(job)
        self.stalls = Stalls()
        self._rounds = Rounds(source, None)

    def step(self) -> bool:
        samples = self._rounds.take()
        if sum(map(self.monitor.add, samples)):
            self.stalls.note(self.monitor)
        return bool(samples)
