"""The figures of a run's ranks, and which of them the others waited for."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfmon.causes import Cause
from perfmon.diagnosis.rules.mpi import LEAST_SAMPLES, SPREAD
from perfmon.reports.figures import ratio
from perfmon.reports.recorded.findings import RunFinding
from perfmon.reports.recorded.node import NodeTotals
from perfmon.reports.waiting import find_waiting


@dataclass(frozen=True)
class RankFigures:
    rank: int
    node: str
    wall_seconds: float
    cpu_seconds: float
    mpi_seconds: float | None


def rank_figures(tasks: Sequence[NodeTotals]) -> list[RankFigures]:
    ranks: dict[int, RankFigures] = {}
    for task in tasks:
        for number, rank in task.processes.ranks.items():
            wall, cpu = rank.last_time - rank.first_time, rank.cpu_seconds
            if task.result and len(task.processes.ranks) == 1:  # the task is the rank
                wall, cpu = task.result.real_seconds, task.result.user_seconds + task.result.sys_seconds
            in_mpi = wall * rank.in_mpi / rank.samples if rank.samples >= LEAST_SAMPLES else None
            if number not in ranks or cpu > ranks[number].cpu_seconds:  # a batch script is rank 0 too
                ranks[number] = RankFigures(number, task.host_name, wall, cpu, in_mpi)
    return [ranks[number] for number in sorted(ranks)] if len(ranks) > 1 else []


def slow_and_waited(
    ranks: Sequence[RankFigures], findings: Sequence[RunFinding]
) -> tuple[list[int] | None, float | None]:
    """The slow ranks, and the seconds that the others waited: over the run, not only while it was found."""
    shares = {
        rank.rank: part for rank in ranks if (part := ratio(rank.mpi_seconds, rank.wall_seconds)) is not None
    }
    if len(shares) < 2:
        return None, None
    found = [each for each in findings if each.finding.cause == Cause.STRAGGLER and not each.devices]
    counted = sum((each.lost_seconds for each in found), 0.0)
    wall = max(rank.wall_seconds for rank in ranks if rank.rank in shares)
    waiting = find_waiting({rank: part * wall for rank, part in shares.items()}, wall)
    # A short run ends before a finding can stand, so the gap that would have raised one is enough.
    if waiting and (found or waiting.seconds_each >= SPREAD * wall):
        return waiting.slow_ranks, max(counted, waiting.lost_seconds)
    return [], counted
