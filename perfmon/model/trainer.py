"""One trainer's recent history: where its time went, what it wrote, when its workers were born."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

from perfmon.model.families import Family
from perfmon.model.loader import Loader, ProbeInterval, Weighted, average, interval_between
from perfmon.model.progress import Progress
from perfmon.samples.processes import Library, Sockets, TrainerProbe, Writes

KEEP_SECONDS = 16.0


class Written(NamedTuple):
    seconds: float
    sent_bytes: int  # given to write(), wherever it went
    stored_bytes: int


class TimedWrites(Struct, frozen=True, gc=False):
    time: float
    writes: Writes


class Resident(Struct, frozen=True, gc=False):
    """Memory at one time."""

    time: float
    trainer_bytes: int
    workers_bytes: int


class Trainer:
    def __init__(self, family: Family, born: float) -> None:
        self.family = family
        self.born = born
        self.denied = False
        self.progress = Progress()
        self._loops: set[Library | None] = set()  # whose loop its stacks were in; None is the user's own
        self.intervals: deque[ProbeInterval] = deque()
        self.writes: deque[TimedWrites] = deque(maxlen=150)
        self.worker_births: deque[float] = deque(maxlen=64)
        self.resident: deque[Resident] = deque(maxlen=60)
        self.probe: TrainerProbe | None = None  # the latest
        self.sockets: Sockets | None = None  # as last read
        self._probed_at = 0.0

    @property
    def pid(self) -> int:
        return self.family.trainer.pid

    @property
    def libraries(self) -> set[str]:
        """Those that it has loaded. Once its stack has been seen, that tells whose loop it runs."""
        loaded = set(self.family.trainer.libraries)
        if not self._loops:
            return loaded
        guesses = {Library.TRANSFORMERS, Library.TRAINER, Library.LIGHTNING}
        return (loaded - guesses) | {library for library in self._loops if library}

    def see_loop(self, library: Library | None) -> None:
        self._loops.add(library)

    @property
    def probed(self) -> bool:
        return self.probe is not None

    @property
    def probed_seconds(self) -> float:
        return sum(interval.seconds for interval in self.intervals)

    def add_probe(self, time: float, seconds: float, probe: TrainerProbe, cpu: Mapping[int, float]) -> None:
        previous = self.probe
        missed_one = time - self._probed_at > 1.5 * seconds + 0.5
        self.probe = probe
        self._probed_at = time
        self.denied = probe.denied
        self.sockets = probe.sockets or self.sockets
        if not previous or missed_one or not probe.looks or seconds <= 0:
            return
        self.intervals.append(interval_between(previous, probe, time, seconds, cpu))
        while self.intervals[0].end < time - KEEP_SECONDS:
            self.intervals.popleft()

    def loader(self, since: float, weigh: Callable[[ProbeInterval], float] | None = None) -> Loader | None:
        """Average the intervals that end after `since`, each by its length times `weigh`."""
        weighted = []
        for interval in self.intervals:
            if interval.end <= since:
                continue
            weight = interval.seconds * (weigh(interval) if weigh else 1)
            if weight > 0:
                weighted.append(Weighted(interval, weight))
        return average(weighted, self.family.guessed) if weighted else None

    def written(self, start: float, end: float) -> Written | None:
        """Over the readings that enclose a span."""
        if not self.writes or self.writes[0].time >= end:
            return None
        first = next((entry for entry in reversed(self.writes) if entry.time <= start), self.writes[0])
        last = self.writes[-1]
        for entry in reversed(self.writes):
            if entry.time < end:
                break
            last = entry
        if last.time <= first.time:
            return None
        return Written(
            last.time - first.time,
            last.writes.sent_bytes - first.writes.sent_bytes,
            last.writes.stored_bytes - first.writes.stored_bytes,
        )
