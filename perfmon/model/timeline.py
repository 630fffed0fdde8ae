"""A node's recent past, as the timeline draws it."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from perfmon.model.devices import HISTORY, Device


class Point(NamedTuple):
    """One interval."""

    mean: float | None  # percent busy, of our held devices
    lowest: float | None
    cores: float | None
    cause: str | None  # of a stall


GAP = Point(None, None, None, None)


class Timeline:
    def __init__(self) -> None:
        self.points: deque[Point] = deque(maxlen=HISTORY)
        self.steps: deque[float | None] = deque(maxlen=HISTORY)  # a second; it ends with `points`
        self.count = 0  # of all points ever, so that charts can stay aligned as they scroll
        self._has_devices = False

    def skip(self, intervals: int) -> None:
        self.points.extend([GAP] * min(intervals, HISTORY))
        self.steps.extend([None] * min(intervals, HISTORY))
        self.count += max(0, intervals)

    def add(self, devices: Sequence[Device], cores: float | None, steps: float | None = None) -> None:
        self.steps.append(steps)
        busy = [device.percent or 0.0 for device in devices]
        self.points.append(
            Point(sum(busy) / len(busy) if busy else None, min(busy, default=None), cores, None)
        )
        self.count += 1
        if devices and not self._has_devices:
            self._has_devices = True
            self._recall(devices)

    def mark(self, cause: str, intervals: int) -> None:
        """A stall is noticed a little after it began, so this reaches back."""
        for age in range(1, min(max(1, intervals), len(self.points)) + 1):
            if self.points[-age].cause:
                break
            self.points[-age] = self.points[-age]._replace(cause=cause)

    def _recall(self, devices: Sequence[Device]) -> None:
        """A driver remembers its last few seconds, so the timeline need not start empty."""
        histories = zip(*(reversed(device.history) for device in devices), strict=False)
        for age, percents in enumerate(histories, 1):
            busy = [percent for percent in percents if percent is not None]
            if age > len(self.points):
                self.points.appendleft(GAP)
            if busy and self.points[-age].mean is None:
                self.points[-age] = self.points[-age]._replace(mean=sum(busy) / len(busy), lowest=min(busy))
