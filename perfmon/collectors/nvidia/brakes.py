"""Tells a brake on a GPU's clocks from the flag that the driver also raises for a moment as clocks change."""

import math

from perfmon.samples.devices import BRAKES

LASTING_SECONDS = 0.9  # the flag of a clock change is gone by the next reading, a second later
RECENT_SECONDS = 6.0  # heat lowers the clocks in bursts, and flags this close together are one episode


class BrakeFilter:
    def __init__(self) -> None:
        self._first_flagged = -math.inf
        self._last_flagged: float | None = None
        self._has_looked = False

    def is_recent(self, now: float) -> bool:
        """While it is, each reading needs a look of its own: a repeated one is no evidence."""
        return self._last_flagged is not None and now - self._last_flagged < RECENT_SECONDS

    def lasting(self, reasons: tuple[str, ...], now: float) -> tuple[str, ...]:
        """One look's clock reasons, less any brake that has only just come."""
        had_looked, self._has_looked = self._has_looked, True
        if BRAKES.isdisjoint(reasons):
            return reasons
        if had_looked and not self.is_recent(now):  # one that was there at the start may be of any age
            self._first_flagged = now
        self._last_flagged = now
        if now - self._first_flagged >= LASTING_SECONDS:
            return reasons
        return tuple(reason for reason in reasons if reason not in BRAKES)
