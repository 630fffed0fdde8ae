"""MPI ranks that wait for another. The slow rank is the one that spends the least time in MPI."""

from collections.abc import Iterator, Sequence
from statistics import median_high
from typing import NamedTuple

from perfmon.causes import Cause
from perfmon.diagnosis.claims import Claim, Subject, Topic
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.text import clip, plural
from perfmon.units import format_ranges, share

SPREAD = 0.3  # a balanced run on a busy host has much MPI time, but about the same on every rank
LEAST_SAMPLES = 30  # with fewer, chance alone would give that spread


class MpiRank(NamedTuple):
    in_mpi: float
    rank: int
    pid: int
    node: NodeState


def mpi_stragglers(nodes: Sequence[NodeState]) -> Iterator[Claim]:
    launches: dict[str | None, list[MpiRank]] = {}
    for node in nodes:
        for pid, count in node.processes.mpi_counts(node.now).items():
            process = node.processes.by_pid[pid]
            if count.samples >= LEAST_SAMPLES and process.rank is not None and node.is_our_process(pid):
                launches.setdefault(process.launch, []).append(MpiRank(count.share, process.rank, pid, node))
    for launch, ranks in launches.items():
        ranks.sort(key=lambda rank: (rank.in_mpi, rank.rank))
        usual = median_high(rank.in_mpi for rank in ranks)
        if slow := [rank for rank in ranks if rank.in_mpi <= usual - SPREAD]:
            yield _claim(launch, slow, ranks[len(slow) :], usual, several_nodes=len(nodes) > 1)


def _claim(
    launch: str | None, slow: list[MpiRank], waiting: list[MpiRank], usual: float, several_nodes: bool
) -> Claim:
    least, node = slow[0].in_mpi, slow[0].node
    label = f"{'rank' if len(slow) == 1 else 'ranks'} {clip(format_ranges(rank.rank for rank in slow), 30)}"
    where = f" on {node.name}" if several_nodes and all(rank.node is node for rank in slow) else ""
    verb = "holds" if len(slow) == 1 else "hold"
    finding = Finding(
        cause=Cause.STRAGGLER,
        pids=tuple(rank.pid for rank in slow if rank.node is node),
        summary=f"MPI {label}{where} {verb} up {plural(len(waiting), 'other')}",
        evidence=(
            f"{label}: {share(least)} of the time in MPI",
            f"the others: {share(usual)}, spinning as they wait",
        ),
        advice="Spread the work more evenly, and check that no slow rank shares its core",
        lost_percent=round(100 * (usual - least), 1),
    )

    def loss(start: float, end: float) -> dict[str, float]:
        return {f"rank {rank.rank}": (rank.in_mpi - least) * (end - start) for rank in waiting}

    return Claim(
        node.name, Subject(Topic.MPI, launch), finding, label, node.now - node.interval, node.now, loss
    )
