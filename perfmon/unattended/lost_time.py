"""A job's lost seconds as counters, which may never fall."""

from collections import defaultdict
from collections.abc import Mapping

from perfmon.diagnosis.episodes import LossKey


class LostTime:
    """The episode log changes its mind: it names a stall's cause later, or finds that it was a hang.

    Seconds that were counted under the first cause stay there, and are not counted again under the second.
    """

    def __init__(self) -> None:
        self.seconds: dict[LossKey, float] = {}

    def update(self, totals: Mapping[LossKey, float]) -> None:
        uncounted: dict[str, float] = defaultdict(float)  # by device
        for key, seconds in totals.items():
            uncounted[key.device] += seconds
        for key, seconds in self.seconds.items():
            uncounted[key.device] -= seconds
        growing_first = sorted(totals, key=lambda key: self.seconds.get(key, 0.0) - totals[key])
        for key in growing_first:
            counted = self.seconds.get(key, 0.0)
            more = min(totals[key] - counted, uncounted[key.device])
            if more > 0:
                self.seconds[key] = counted + more
                uncounted[key.device] -= more
