"""What a run's report has below its first screen: every finding, device, node and rank."""

from collections.abc import Sequence

from perfmon.reports.document import Block, Chart, Facts, Table
from perfmon.reports.figures import digits, joules, phrases, seconds, total, watts
from perfmon.reports.recorded.findings import RunFinding
from perfmon.reports.recorded.summary import Summary
from perfmon.reports.recorded.verdict import headline
from perfmon.units import number, percent, size


def detail_blocks(summary: Summary, findings: Sequence[RunFinding]) -> list[Block]:
    in_mpi = [(rank.rank, rank.mpi_seconds) for rank in summary.ranks]
    return [
        Facts(
            "Findings", [(found.finding.cause, _in_full(summary, found)) for found in findings], detail=True
        ),
        Chart("Balance", "rank", "s in MPI", {"time in MPI": in_mpi}, bars=True),
        *(table for table in (_devices(summary), _nodes(summary), _ranks(summary)) if table.rows),
    ]


def _in_full(summary: Summary, found: RunFinding) -> str:
    lasting = f"{headline(summary, found)}, for {seconds(found.seconds)}"
    return phrases([lasting, *found.finding.evidence, found.finding.advice])


def _devices(summary: Summary) -> Table:
    rows = [
        (
            device.node,
            f"{device.label} {device.name or ''}",
            percent(device.busy_percent),
            size(device.peak_memory_bytes),
            joules(device.energy_joules),
            watts(device.mean_watts),
        )
        for device in (*summary.gpus, *summary.tiles)
    ]
    header = ("Node", "Device", "Busy", "Peak memory", "Energy", "Power")
    return Table("Devices", header, rows, words=2, detail=True)


def _nodes(summary: Summary) -> Table:
    rows = [
        (
            node.name,
            percent(node.device_percent),
            f"{number(node.busy_cores, 1)}/{digits(node.cores)}",
            size(node.peak_memory_bytes),
            size(node.storage.read_bytes),
            size(node.storage.written_bytes),
            joules(total(part.joules for part in node.energy)),
        )
        for node in summary.nodes
        if len(summary.nodes) > 1
    ]
    header = ("Node", "Devices", "Cores", "Peak memory", "Read", "Written", "Energy")
    return Table("Nodes", header, rows, detail=True)


def _ranks(summary: Summary) -> Table:
    rows = [
        (
            str(rank.rank),
            rank.node,
            seconds(rank.wall_seconds),
            seconds(rank.cpu_seconds),
            seconds(rank.mpi_seconds),
        )
        for rank in summary.ranks
    ]
    return Table("Ranks", ("Rank", "Node", "Wall", "CPU", "In MPI"), rows, words=2, detail=True)
