"""Tells a device that works from one that only reads busy, by its power and its memory traffic.

A rank that waits in a collective reads 100% busy, with next to no memory traffic and little more than idle
power. Idle power is 10% of the limit on one model and 40% on another, so it is learnt for each device.
"""

from perfmon.samples.devices import Gpu, Tile

SPIN_BUSY_PERCENT = 90
SPIN_MEMORY_PERCENT = 3
SPIN_EFFORT = 0.15  # of the range from idle to the limit: the most that spinning adds
# Shares of the limit: no model spins above the first, or works below the second.
HIGHEST_SPIN_SHARE, LOWEST_WORK_SHARE = 0.7, 0.2
FALLEN_SHARE = 0.67  # of the most that it has drawn
FLAT_SHARE = 0.025  # of the limit: a device that waits draws the same, second after second
IDLE_PERCENT = 1


def may_spin(reading: Gpu | Tile) -> bool:
    """What one reading can tell."""
    memory = reading.memory_busy_percent
    if memory is not None and memory > SPIN_MEMORY_PERCENT:
        return False
    if (reading.busy_percent or 0) < SPIN_BUSY_PERCENT:
        return False
    if reading.power_watts and reading.power_limit_watts:
        return reading.power_watts <= HIGHEST_SPIN_SHARE * reading.power_limit_watts
    return memory is not None


class Power:
    """One device's range, as far as it has been seen."""

    def __init__(self) -> None:
        self.idle_watts: float | None = None
        self.peak_watts = 0.0
        self._was_idle = False
        self._spin_watts: float | None = None  # the least since it began to spin

    def add(self, reading: Gpu | Tile, busy_percent: float | None, held: bool) -> bool:
        """Returns whether the device spins."""
        watts = reading.power_watts
        # A device that nobody holds rests at lower clocks. Power lags a second behind the work.
        is_idle = held and busy_percent is not None and busy_percent <= IDLE_PERCENT
        if watts and is_idle and self._was_idle:
            self.idle_watts = min(watts, self.idle_watts or watts)
        self._was_idle = is_idle
        if watts and watts > self.peak_watts:
            self.peak_watts = watts
        spins = may_spin(reading) and self._is_low(reading) and self._is_flat(reading)
        if not spins or not watts:
            self._spin_watts = None
        else:
            self._spin_watts = min(watts, self._spin_watts or watts)
        return spins

    def _is_low(self, reading: Gpu | Tile) -> bool:
        watts, limit = reading.power_watts, reading.power_limit_watts
        if watts and limit and self.idle_watts:
            return watts - self.idle_watts <= SPIN_EFFORT * (limit - self.idle_watts)
        return reading.memory_busy_percent is not None or self.is_surely_low(reading)

    def _is_flat(self, reading: Gpu | Tile) -> bool:
        if not reading.power_watts or not self._spin_watts:
            return True
        scale = reading.power_limit_watts or self._spin_watts / LOWEST_WORK_SHARE
        return reading.power_watts - self._spin_watts <= FLAT_SHARE * scale

    def has_fallen(self, reading: Gpu | Tile) -> bool:
        return bool(reading.power_watts and reading.power_watts <= FALLEN_SHARE * self.peak_watts)

    def is_surely_low(self, reading: Gpu | Tile) -> bool:
        """Lower than even a light model would draw, or far below what this one drew."""
        watts, limit = reading.power_watts, reading.power_limit_watts
        return self.has_fallen(reading) or bool(watts and limit and watts <= LOWEST_WORK_SHARE * limit)
