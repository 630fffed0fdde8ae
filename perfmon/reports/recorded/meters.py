"""Running totals that take the same room however long the run."""

from dataclasses import dataclass

from perfmon.reports.figures import ratio, scaled
from perfmon.samples.host import Traffic


@dataclass(slots=True)
class Mean:
    """A figure's mean over the time in which it was known."""

    integral: float = 0.0
    seconds: float = 0.0
    # Readings that count in the mean and add no time, as the first of a log does.
    extra_integral: float = 0.0
    extra_seconds: float = 0.0

    def add(self, value: float | None, seconds: float) -> None:
        if value is not None:
            self.integral += value * seconds
            self.seconds += seconds

    def add_extra(self, value: float | None, weight_seconds: float) -> None:
        if value is not None:
            self.extra_integral += value * weight_seconds
            self.extra_seconds += weight_seconds

    @property
    def value(self) -> float | None:
        if not self.seconds:
            return None
        return ratio(self.integral + self.extra_integral, self.seconds + self.extra_seconds)

    @property
    def total(self) -> float | None:
        if self.extra_seconds:
            return scaled(self.value, self.seconds)
        return self.integral if self.seconds else None


@dataclass(slots=True)
class Growth:
    """How far a cumulative counter rose, across resets and wraps."""

    fastest: float = float("inf")  # per second; a wrap that implies more was a reset
    risen: float = 0.0
    seconds: float = 0.0
    rate: float | None = None  # the latest
    span: float = 0.0  # of that rate
    reading: float | None = None
    time: float = 0.0

    def add(self, time: float, reading: float | None, wraps_at: float | None = None) -> None:
        if reading is None:
            self.rate = None
            return
        if self.reading is not None:
            step, seconds = reading - self.reading, time - self.time
            if seconds <= 0:
                return
            if step < 0:
                possible = (step + (wraps_at or 0), reading)  # a wrap, or a new start from zero
                step = next((rise for rise in possible if 0 <= rise <= self.fastest * seconds), 0)
            self.risen += step
            self.seconds += seconds
            self.rate, self.span = step / seconds, seconds
        self.reading, self.time = reading, time

    def rate_at(self, time: float) -> float | None:
        """A rate stands for as long as it took, so that a plot's area is the true amount."""
        return self.rate if time - self.time < self.span else None

    @property
    def total(self) -> float | None:
        return self.risen if self.seconds else None

    @property
    def mean_rate(self) -> float | None:
        return ratio(self.risen, self.seconds)


@dataclass(slots=True)
class Holes:
    """The stretches of a run that have no readings."""

    count: int = 0
    seconds: float = 0.0
    first_start: float = 0.0

    def add(self, start: float, end: float) -> None:
        if not self.count:
            self.first_start = start
        self.count += 1
        self.seconds += end - start


class Flow:
    """Bytes in and out. The counters are sums over interfaces, so a fall is one that went away."""

    def __init__(self) -> None:
        self.read, self.written = Growth(fastest=0), Growth(fastest=0)

    def add(self, time: float, traffic: Traffic | None) -> None:
        if traffic:
            self.read.add(time, traffic.read_bytes)
            self.written.add(time, traffic.written_bytes)
