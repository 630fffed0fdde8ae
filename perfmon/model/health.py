"""What has happened to one device's error counters and PCIe link while it was watched."""

from collections import deque
from typing import NamedTuple

from perfmon.samples.health import GpuHealth

KEPT_RISES = 64
KEPT_LINK_READINGS = 2
AT_WORK_PERCENT = 20  # an idle GPU narrows and slows its link to save power


class Rise(NamedTuple):
    time: float
    errors: int


class ErrorCount:
    """A cumulative counter. What it held at first is old, and so is what it holds after a reset."""

    def __init__(self) -> None:
        self._count: int | None = None
        self._rises: deque[Rise] = deque(maxlen=KEPT_RISES)

    def add(self, time: float, count: int | None) -> None:
        if count is None:
            return
        if self._count is not None and count > self._count:
            self._rises.append(Rise(time, count - self._count))
        elif count != self._count:
            self._rises.clear()
        self._count = count

    def rises_since(self, time: float) -> list[Rise]:
        return [rise for rise in self._rises if rise.time > time]


class LinkUnderLoad(NamedTuple):
    reading: GpuHealth
    busy_percent: float


class Health:
    def __init__(self, reading: GpuHealth) -> None:
        self.latest = reading
        self.time = 0.0
        self.uncorrected = ErrorCount()
        self.link_errors = ErrorCount()
        self.under_load: deque[LinkUnderLoad] = deque(maxlen=KEPT_LINK_READINGS)

    def add(self, time: float, reading: GpuHealth, busy_percent: float | None) -> None:
        """`busy_percent` is the device's at that very time."""
        self.latest = reading
        self.time = time
        self.uncorrected.add(time, reading.uncorrected_errors)
        self.link_errors.add(time, reading.link_errors)
        if busy_percent is not None and busy_percent >= AT_WORK_PERCENT:
            self.under_load.append(LinkUnderLoad(reading, busy_percent))
