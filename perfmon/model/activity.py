"""How busy one device was over the last few minutes, at the finest grain that its driver gives."""

from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

KEEP_POINTS = 900  # two and a half minutes of NVML's finest samples
TRACE_SECONDS = 0.005  # less work than this is rounding
JITTER_SECONDS = 0.6  # readings this close to each other are taken as contiguous
DIP_SECONDS = 0.3  # two fine samples
FINE_SECONDS = 0.4  # a sample that covers less is a fine one
# A pause reads about zero in fine samples, but shares a coarse sample with the work around it.
FINE_DIP_PERCENT, COARSE_DIP_PERCENT = 5, 40
STEADY_PERCENT = 75  # samples that are all above this have no shape worth keeping, and are stored as one


@dataclass(slots=True)
class Dip:
    """A stretch in which the device did next to nothing."""

    start: float
    end: float
    open: bool = True

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Span(NamedTuple):
    """Seconds."""

    known: float
    idle: float

    @property
    def busy(self) -> float:
        return self.known - self.idle


class Activity:
    """Running totals of known and busy time, so that any window costs two look-ups."""

    def __init__(self) -> None:
        self._times, self._known, self._busy = array("d"), array("d"), array("d")
        self.dips: deque[Dip] = deque(maxlen=32)
        self.pause: Dip | None = None  # the dip that it is in
        self.end = 0.0
        self._known_total = self._busy_total = 0.0  # up to `end`

    @property
    def start(self) -> float:
        return self._times[0] if self._times else 0.0

    @property
    def times(self) -> Sequence[float]:
        return self._times

    def keep_only(self, positions: Sequence[int]) -> None:
        """Of `times`. The totals between those that stay do not change."""
        self._times, self._known, self._busy = (
            array("d", [column[position] for position in positions])
            for column in (self._times, self._known, self._busy)
        )

    def add(self, end: float, seconds: float, percents: Sequence[float]) -> None:
        """Take samples that evenly cover the `seconds` before `end`."""
        start = end - seconds
        if end <= self.end or seconds <= 0:
            return
        if not self._times or start > self.end + JITTER_SECONDS:
            if self.pause:
                self._close_dip(self.pause)
            self._append(start, 0.0, 0.0)
        elif start < self.end - JITTER_SECONDS:  # history that we already have
            percents = percents[-max(1, round(len(percents) * (end - self.end) / seconds)) :]
        step = (end - self.end) / len(percents)
        if min(percents) > STEADY_PERCENT:
            if self.pause:
                self._close_dip(self.pause)
            self._append(end, end - self.end, sum(percents) * step / 100)
        else:
            self._add_samples(step, percents)
        if len(self._times) > KEEP_POINTS * 1.2:
            for column in (self._times, self._known, self._busy):
                del column[:-KEEP_POINTS]

    def _add_samples(self, step: float, percents: Sequence[float]) -> None:
        dip_percent = FINE_DIP_PERCENT if step < FINE_SECONDS else COARSE_DIP_PERCENT
        for percent in percents:
            if percent <= dip_percent:
                self._extend_dip(step)
            elif self.pause:
                self._close_dip(self.pause)
            self._append(self.end + step, step, step * percent / 100)

    def _append(self, time: float, known: float, busy: float) -> None:
        self.end = time
        self._known_total += known
        self._busy_total += busy
        self._times.append(time)
        self._known.append(self._known_total)
        self._busy.append(self._busy_total)

    def _extend_dip(self, seconds: float) -> None:
        if self.pause:
            self.pause.end = self.end + seconds
        else:
            self.pause = Dip(self.end, self.end + seconds)
            self.dips.append(self.pause)

    def _close_dip(self, dip: Dip) -> None:
        self.pause = None
        dip.open = False
        if dip.seconds < DIP_SECONDS:
            self.dips.pop()

    def totals(self, time: float) -> tuple[float, float]:
        """Known and busy seconds up to `time`."""
        times, known, busy = self._times, self._known, self._busy
        if time >= self.end or not times:
            return self._known_total, self._busy_total
        after = bisect_right(times, time)
        if after == 0:
            return known[0], busy[0]
        before = after - 1
        part = (time - times[before]) / (times[after] - times[before])
        return (
            known[before] + part * (known[after] - known[before]),
            busy[before] + part * (busy[after] - busy[before]),
        )

    def known_and_idle(self, start: float, end: float) -> tuple[float, float]:
        """Making a Span costs as much as working it out, and the rules ask for dozens a tick."""
        known_before, busy_before = self.totals(start)
        known, busy = self.totals(end) if end < self.end else (self._known_total, self._busy_total)
        known -= known_before
        idle = known - (busy - busy_before)
        return known, idle if idle > 0 else 0.0

    def between(self, start: float, end: float) -> Span:
        return Span(*self.known_and_idle(start, end))

    def idle_seconds(self, start: float, end: float) -> float:
        _, idle = self.known_and_idle(start, end)
        return idle

    def idle_share(self, start: float, end: float) -> float | None:
        known, idle = self.known_and_idle(start, end)
        return idle / known if known > 1e-3 else None

    def is_steady(self, start: float, end: float) -> bool:
        """Whether every sample in that time was above STEADY_PERCENT."""
        times, busy = self._times, self._busy
        after_start = max(1, bisect_right(times, start))
        for index in range(after_start, min(len(times), bisect_left(times, end) + 1)):
            if 100 * (busy[index] - busy[index - 1]) <= STEADY_PERCENT * (times[index] - times[index - 1]):
                return False
        return True

    def first_work_after(self, time: float) -> float | None:
        _, busy = self.totals(time)
        index = bisect_left(self._busy, busy + TRACE_SECONDS)
        return max(time, self._times[index - 1]) if 0 < index < len(self._times) else None
