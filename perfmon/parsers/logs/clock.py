"""Makes samples of a log's intervals, on a clock that never steps back."""

import dataclasses
import heapq
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from itertools import count

from msgspec.structs import replace

from perfmon.errors import PerfmonError
from perfmon.moments import DATELESS_SECONDS
from perfmon.parsers.logs.intervals import Interval
from perfmon.parsers.logs.notes import Flaw, Notes
from perfmon.samples import GAP_SOURCE, Sample, Status, Tick
from perfmon.samples.devices import Gpus, Tiles

GAP_FACTOR = 3  # a step this many times the usual one is a pause in the log, not a long interval
# Nodes that share a file write each second's intervals in a burst, all under the same indexes.
BURST_SECONDS, MOST_WRITERS = 0.25, 32
SEVERAL_WRITERS = (
    "the same GPUs come several times at once, so it may mix several nodes: label them with srun -l"
)
HOUR, DAY = 3600, 86_400
# Tasks' output arrives in blocks, so the rows of several nodes are sorted this far ahead.
SORTED_ROWS = 40_000
OUT_OF_ORDER = "its rows are not in the order of their times; sort them by time, or give each {} its own file"


def timed_samples(intervals: Iterable[Interval], name: str, notes: Notes, saved: date) -> Iterator[Sample]:
    """Each interval's reading, then its Tick.

    `name` is the node of the rows that name none, and `saved` the day of those that have no date.
    """
    clocks: dict[str | None, _NodeClock] = {}
    queue = _Queue()
    heard: set[str | None] = set()  # the nodes in the latest rows
    rows = 0
    for interval in intervals:
        if interval.node not in clocks:
            clocks[interval.node] = _NodeClock(interval.node or name, notes, saved)
        samples = clocks[interval.node].advance(interval)
        if len(clocks) == 1 and interval.node is None:
            yield from samples
            continue
        queue.put(samples)
        heard.add(interval.node)
        rows += len(_device_ids(interval.reading))
        if rows > SORTED_ROWS // 4:
            for node in clocks.keys() - heard:  # it has gone quiet, and its last interval can wait no longer
                queue.put(clocks[node].advance(None))
            heard, rows = set(), 0
        yield from queue.take(leaving=SORTED_ROWS)
    for clock in clocks.values():
        queue.put(clock.advance(None))
    yield from queue.take(leaving=0)


class _Queue:
    """Sorts intervals by time."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, int, list[Sample]]] = []
        self._order = count()
        self._rows = 0
        self._taken_until = 0.0

    def put(self, samples: list[Sample]) -> None:
        if not samples:
            return
        if samples[0].time < self._taken_until:
            raise PerfmonError(OUT_OF_ORDER.format("node"))
        reading = samples[-2].reading
        assert isinstance(reading, Gpus | Tiles)
        rows = len(_device_ids(reading))
        heapq.heappush(self._heap, (samples[0].time, next(self._order), rows, samples))
        self._rows += rows

    def take(self, leaving: int) -> Iterator[Sample]:
        while self._rows > leaving:
            self._taken_until, _, rows, samples = heapq.heappop(self._heap)
            self._rows -= rows
            yield from samples


class _NodeClock:
    """Where the log's clock steps back, time goes on by one interval and only `wall` steps.

    It stays one interval behind, since an interval's length is judged from the steps on both sides of it.
    """

    def __init__(self, node: str, notes: Notes, saved: date) -> None:
        self._node, self._notes = node, notes
        self._no_date = f"it has no date, so {saved} is taken from the file's modification time"
        self._midnight = datetime(saved.year, saved.month, saved.day).timestamp()
        self._wrapped = 0.0  # what a clock with no date has lost by starting again
        self._held: Interval | None = None
        self._time: float | None = None
        self._wall = 0.0
        self._behind: float | None = None  # the step to the held interval
        self._seconds: float | None = None  # the usual step
        self._steps = self._bursts = self._times_read = 0
        self._last_read = 0.0
        self._devices: dict[str, str] = {}  # the names of all so far, by id

    def advance(self, following: Interval | None) -> list[Sample]:
        """Hold the next interval, and give the samples of the one before."""
        following = following and self._unwrapped(following)
        interval, self._held = self._held, following
        if interval is None:
            return []
        ahead = None
        if following is not None:
            if interval.time is not None and following.time is not None:
                ahead = round(following.time - interval.time, 3)
                self._check_step(ahead, interval, following)
            self._check_devices(interval)  # the last one may just have been cut short
        elif self._bursts > 1 and self._bursts * MOST_WRITERS > self._steps:
            self._notes.remark(SEVERAL_WRITERS)
        elif self._time is not None and self._times_read < 2:
            self._notes.remark(
                f"its readings have no times, and are taken to be {interval.seconds:g} s apart"
            )
        steps = [step for step in (self._behind, ahead, self._seconds) if step and step > 0]
        seconds = next((step for step in steps if step < GAP_FACTOR * min(steps[:2])), interval.seconds)
        time = self._move(interval.time, seconds)
        self._behind, self._seconds = ahead, seconds
        return self._samples(interval, time, seconds)

    def _unwrapped(self, interval: Interval) -> Interval:
        """A clock with no date goes on into the next day or, if it shows no hours, into the next hour."""
        if interval.time is None:
            return interval
        self._times_read += 1
        last, self._last_read = self._last_read, interval.time
        if max(last, interval.time) >= DATELESS_SECONDS:
            return interval
        period = HOUR if last < HOUR else DAY
        if last < period and last - interval.time > period / 2:
            self._wrapped += period
        return (
            dataclasses.replace(interval, time=interval.time + self._wrapped) if self._wrapped else interval
        )

    def _move(self, written: float | None, seconds: float) -> float:
        if self._time is None:
            if written is None and self._held and (self._held.time or 0) >= DATELESS_SECONDS:
                written = (self._held.time or 0) - seconds  # the loop prints its date last
            self._time = written or seconds  # a reading ends its interval, and time 0 means no tick yet
            self._wall = self._time if written is None else written
        elif written is None:
            self._time += seconds
            self._wall += seconds
        else:
            step = written - self._wall
            is_first_date = self._wall < DATELESS_SECONDS <= written
            self._time += seconds if step < 0 or is_first_date else step
            self._wall = written
        self._time, self._wall = round(self._time, 3), round(self._wall, 3)
        return self._time

    def _samples(self, interval: Interval, time: float, seconds: float) -> list[Sample]:
        reading, node, wall = interval.reading, self._node, self._wall
        if wall < DATELESS_SECONDS:
            wall += self._midnight
            self._notes.remark(self._no_date)
        reading = replace(reading, seconds=seconds)
        samples = [
            Sample(node, interval.tool, time, wall, reading),
            Sample(node, "clock", time, wall, Tick(seconds)),
        ]
        if interval.damaged_line:
            message = f"left out damaged JSON at line {interval.damaged_line}"
            samples.insert(0, Sample(node, GAP_SOURCE, time, wall, None, Status.FAILED, message))
        return samples

    def _check_step(self, step: float, interval: Interval, following: Interval) -> None:
        self._steps += 1
        if step >= 0:
            if self._behind is not None and 0 <= self._behind < min(BURST_SECONDS, step / GAP_FACTOR):
                self._bursts += 1
            return
        if self._behind is not None and self._behind < 0:
            raise PerfmonError("its times run backwards; put the oldest rows first")
        if set(_device_ids(interval.reading)).isdisjoint(_device_ids(following.reading)):
            raise PerfmonError(f"line {following.line}: {OUT_OF_ORDER.format('device')}")
        self._notes.count(Flaw.CLOCK_BACK, following.line)

    def _check_devices(self, interval: Interval) -> None:
        reading = interval.reading
        ids = _device_ids(reading)
        if ids == list(self._devices):
            return
        if missing := [name for key, name in self._devices.items() if key not in ids]:
            self._notes.count(Flaw.DEVICE_MISSING, interval.line, missing[0])
        names = [f"GPU {gpu.index}" for gpu in reading.gpus] if isinstance(reading, Gpus) else ids
        self._devices.update(zip(ids, names, strict=True))


def _device_ids(reading: Gpus | Tiles) -> list[str]:
    return [device.id for device in (reading.gpus if isinstance(reading, Gpus) else reading.tiles)]
