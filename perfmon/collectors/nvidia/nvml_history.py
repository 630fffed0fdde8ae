"""Follows the driver's ring of sub-second utilisation samples."""

import time
from collections.abc import Iterable
from itertools import pairwise

STALE_SECONDS = 2.0
YEAR_SECONDS = 365 * 86400


class History:
    def __init__(self) -> None:
        self.cursor = 0  # the driver's own timestamp, in microseconds since the epoch or since boot
        self.period = 1 / 6  # seconds between samples

    def take(self, samples: Iterable[tuple[int, int]]) -> tuple[int, ...]:
        """Of (timestamp, percent) pairs, the new percentages that form an unbroken run up to now."""
        fresh = sorted(sample for sample in samples if sample[0] > self.cursor and sample[1] <= 100)
        if not fresh:
            return ()
        first_reading, self.cursor = not self.cursor, fresh[-1][0]
        # The ring of an idle GPU can stand still for minutes, and its old samples would pass for recent.
        if first_reading and STALE_SECONDS < time.time() - self.cursor / 1e6 < YEAR_SECONDS:
            return ()
        gaps = [(later[0] - earlier[0]) / 1e6 for earlier, later in pairwise(fresh)]
        start = max((at + 1 for at, gap in enumerate(gaps) if gap > STALE_SECONDS), default=0)
        if sum(gaps[start:]):
            self.period = sum(gaps[start:]) / len(gaps[start:])
        return tuple(percent for _, percent in fresh[start:])
