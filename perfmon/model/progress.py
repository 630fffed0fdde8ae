"""A trainer's steps: how fast they come, how many are left, and when it last took one."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from perfmon.model.snapshot import ProgressView
from perfmon.samples.job import Job
from perfmon.samples.progress import StepCount, StepSource

RATE_SECONDS = 20.0
RATE_STEPS = 20  # slower steps get a longer window, since one step more or less is then 5%
KEPT_MOVES = 150  # five minutes, over which the time left is worked out
# It has stopped when it is still for this many of its longest gaps, and for at least that long.
STOPPED_GAPS, STOPPED_SECONDS = 3, 10.0
# A loader takes its last count with it. Loaders that live for less than this leave too much uncounted.
SHORT_LOADER_SECONDS = 20.0
MAX_COUNTERS = 16

_PREFERENCE = {source: place for place, source in enumerate(StepSource)}


class _Move(NamedTuple):
    time: float
    steps: int  # since the counter was first read


@dataclass
class Steady:
    """The steps from the first that was seen to the last, which leaves start-up and wind-down out."""

    start: float
    end: float
    steps_before: int
    steps: int = 0
    seconds: float = 0.0  # in which those were counted; a change of loader leaves a hole


class _Counter:
    def __init__(self, time: float, count: StepCount) -> None:
        self.latest = count
        self.first_read = self.last_read = time
        self.moves: deque[_Move] = deque(maxlen=KEPT_MOVES)
        self.move_count = 0
        self.restarts = False
        self._readings = deque([_Move(time, 0)], maxlen=KEPT_MOVES)
        self._is_prompt = False  # it has moved at two readings in a row

    def add(self, time: float, count: StepCount) -> bool:
        """Whether it moved."""
        before, read_before = self.latest, self.last_read
        self.latest, self.last_read = count, time
        so_far = self._readings[-1].steps
        if count.count == before.count:
            self._readings.append(_Move(time, so_far))
            return False
        steps: int | None = count.count - before.count
        if count.count < before.count:
            self.restarts = True
            steps = self._steps_over_restart(before, count)
        was_starting = not self.moves and (not before.count or time - self.first_read > STOPPED_SECONDS)
        if steps is None or was_starting:
            self.moves.clear()
            self._readings.clear()
        if self.moves and self.moves[-1].time == read_before:
            self._is_prompt = True
        self.moves.append(_Move(time - count.age_seconds, so_far + (steps or 0)))
        self._readings.append(self.moves[-1]._replace(time=time) if count.age_seconds else self.moves[-1])
        self.move_count += 1
        return True

    def keep_last(self, moves: int) -> None:
        self.moves, self._readings = deque(self.moves, moves), deque(self._readings, moves)

    def _steps_over_restart(self, before: StepCount, count: StepCount) -> int | None:
        """The rest of the old epoch and the start of the new, unless the old one was broken off."""
        if before.total is None or len(self.moves) < 2:
            return None
        rest = max(0, before.total - before.count)
        usual = max(later.steps - earlier.steps for earlier, later in pairwise(self.moves))
        return rest + count.count if rest <= 2 * usual else None

    @property
    def is_finished(self) -> bool:
        return self.latest.count == self.latest.total and not self.of_epoch

    @property
    def of_epoch(self) -> bool:
        return self.latest.of_epoch or self.restarts

    def longest_gap(self) -> float:
        return max((later.time - earlier.time for earlier, later in pairwise(self.moves)), default=0.0)

    def has_stopped(self, now: float) -> bool:
        still = now - self.moves[-1].time
        return still > STOPPED_SECONDS and still > STOPPED_GAPS * self.longest_gap()

    def rate(self, seconds: float) -> float | None:
        """A slow or seldom printed counter is taken from one move to another, so as not to be caught between
        two. One that keeps up with the job is taken up to now, so that a pause counts while it lasts."""
        points = self._readings if self._is_prompt else self.moves
        if len(points) < 2:
            return None
        first = last = points[-1]
        for first in reversed(points):
            if last.time - first.time >= seconds - 0.5 and last.steps - first.steps >= RATE_STEPS:
                break
        return (last.steps - first.steps) / (last.time - first.time) if last.time > first.time else None


class Progress:
    """`moved_at` and `still_seconds` heed every counter, as validation too is a sign of life."""

    def __init__(self) -> None:
        self.moved_at: float | None = None  # None: never seen to move
        self.steady: dict[StepSource, Steady] = {}
        self._counters: dict[tuple[StepSource, int], _Counter] = {}
        self._leaders: dict[StepSource, _Counter] = {}  # the counter of training steps, for each source
        self._loader_changes: deque[float] = deque(maxlen=2)
        self._read_at = 0.0

    def add(self, time: float, counts: list[StepCount]) -> None:
        self._read_at = time
        moved = [counter for count in counts if (counter := self._add_count(time, count))]
        self._forget(time)
        for counter in moved:
            self.moved_at = max(self.moved_at or 0.0, counter.moves[-1].time)
            self._consider_as_leader(counter)
        for counter in moved:
            if self._leaders.get(counter.latest.source) is counter:
                self._add_steady(counter)

    def keep_last(self, moves: int) -> None:
        for counter in self._counters.values():
            counter.keep_last(moves)

    def _add_count(self, time: float, count: StepCount) -> _Counter | None:
        """The counter, if it moved."""
        counter = self._counters.get((count.source, count.key))
        if counter:
            return counter if counter.add(time, count) else None
        was_read_before = any(other.first_read < time for other in self._counters.values())
        if was_read_before and count.source == StepSource.LOADER:
            self.moved_at = time  # it has made a new loader
        self._counters[count.source, count.key] = _Counter(time, count)
        return None

    def _forget(self, time: float) -> None:
        """A loader that is not read has ended. A bar may only be hidden by other output."""
        for key, counter in list(self._counters.items()):
            has_ended = counter.latest.source == StepSource.LOADER or len(self._counters) > MAX_COUNTERS
            if counter.last_read < time and has_ended:
                del self._counters[key]
                if self._leaders.get(counter.latest.source) is counter:
                    del self._leaders[counter.latest.source]
                    self._loader_changes.append(time)

    def _consider_as_leader(self, counter: _Counter) -> None:
        """Training moves more often than validation does, or than a bar of epochs."""
        leader = self._leaders.get(counter.latest.source)
        if not leader or leader.is_finished or counter.move_count > leader.move_count:
            self._leaders[counter.latest.source] = counter

    def _add_steady(self, counter: _Counter) -> None:
        last = counter.moves[-1]
        steady = self.steady.setdefault(
            counter.latest.source, Steady(last.time, last.time, counter.latest.count)
        )
        if len(counter.moves) > 1 and counter.moves[-2].time >= steady.end:
            steady.steps += last.steps - counter.moves[-2].steps
            steady.seconds += last.time - counter.moves[-2].time
        steady.end = last.time

    def still_seconds(self, now: float) -> float | None:
        """For how long no counter has been seen to move. None if there is none that could tell.

        A bar that never moved may be an earlier run's, so it tells nothing.
        """
        if self.moved_at is not None:
            return max(0.0, min(now, self._read_at) - self.moved_at) if self._counters else None
        loaders = [c for c in self._counters.values() if c.latest.source == StepSource.LOADER]
        return min((loader.last_read - loader.first_read for loader in loaders), default=None)

    def longest_gap(self) -> float | None:
        """The longest that it has lately been still and then gone on, to within a reading."""
        return min((c.longest_gap() for c in self._leaders.values() if len(c.moves) > 1), default=None)

    def _best(self, now: float) -> _Counter | None:
        usable = [counter for counter in self._leaders.values() if len(counter.moves) > 1]
        changes = self._loader_changes
        if len(changes) == 2 and now - changes[0] < 2 * SHORT_LOADER_SECONDS:
            usable = [counter for counter in usable if counter.latest.source != StepSource.LOADER]
        # A bar that has ended, or is held back in a buffer, gives way to a counter that moves.
        return min(usable, key=lambda c: (c.has_stopped(now), _PREFERENCE[c.latest.source]), default=None)

    def steps_per_second(self, now: float) -> float | None:
        counter = self._best(now)
        return self._rate(counter, now) if counter else None

    def _rate(self, counter: _Counter, now: float) -> float | None:
        if not counter.has_stopped(now):
            return counter.rate(RATE_SECONDS)
        is_still_read = now - counter.last_read < STOPPED_SECONDS
        return 0.0 if is_still_read and not counter.is_finished else None

    def view(self, now: float, job: Job | None) -> ProgressView | None:
        counter = self._best(now)
        rate = self._rate(counter, now) if counter else None
        if not counter or rate is None:
            return None
        latest = counter.latest
        left = None
        if rate and latest.total:
            lasting_rate = counter.rate(float("inf")) or rate
            left = round(max(0, latest.total - latest.count) / lasting_rate)
        return ProgressView(
            steps_per_second=float(f"{rate:.4g}"),
            source=latest.source,
            step=None if latest.source == StepSource.LOADER else latest.count,
            total_steps=latest.total,
            of_epoch=counter.of_epoch,
            seconds_left=left,
            seconds_over_limit=_over_limit(left, job),
        )


def _over_limit(seconds_left: float | None, job: Job | None) -> int | None:
    if seconds_left is None or not job or job.limit_seconds is None or job.elapsed_seconds is None:
        return None
    over = round(job.elapsed_seconds + seconds_left - job.limit_seconds)
    return over if over > 0 else None
