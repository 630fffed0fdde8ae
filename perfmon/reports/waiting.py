"""Which ranks the others wait for. The slow rank is the one with the least time in MPI."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

# Shares of the wall time. A busy host alone parts balanced ranks by some 15 points, so a
# smaller gap counts only where the ranks that wait spend over twice as long in MPI.
WIDE_GAP = 0.20
NARROW_GAP = 0.03
HIGH_MPI_SHARE = 0.3  # with no slow rank, more than this is the cost of communication itself
REBALANCE = "Try sharing the work more evenly; if it is even, check those ranks' nodes."


@dataclass(frozen=True)
class Waiting:
    slow_ranks: list[int]
    others: int
    seconds_each: float  # beyond the slow ranks' own time in MPI

    @property
    def lost_seconds(self) -> float:
        return self.others * self.seconds_each


def is_imbalanced(least: float, usual: float, wall: float) -> bool:
    gap = usual - least
    return gap > WIDE_GAP * wall or (gap > NARROW_GAP * wall and usual > 2 * least)


def find_waiting(mpi_seconds: Mapping[int, float], wall: float) -> Waiting | None:
    ordered = sorted(mpi_seconds.values())
    if not ordered:
        return None
    # The upper quartile, since a few ranks that only hand out work wait by design.
    least, usual = ordered[0], ordered[len(ordered) * 3 // 4]
    if not is_imbalanced(least, usual, wall):
        return None
    slow = {rank: value for rank, value in mpi_seconds.items() if value < (least + usual) / 2}
    others = [value for rank, value in mpi_seconds.items() if rank not in slow]
    return Waiting(sorted(slow), len(others), fmean(others) - fmean(slow.values()))
