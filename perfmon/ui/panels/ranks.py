"""A row for each rank, the odd ones first."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import median, median_high
from typing import NamedTuple

from perfmon import units
from perfmon.diagnosis.rules.mpi import SPREAD
from perfmon.model.snapshot import NodeView, ProcessView, Role
from perfmon.text import plural
from perfmon.ui.charts import bar, level
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line, flowed
from perfmon.ui.listing import Kind, Listing, Row, SortKey, Target, sorted_by
from perfmon.ui.palette import state_style
from perfmon.ui.panels.processes import device_names, short_command
from perfmon.ui.panels.progress import rate_cell
from perfmon.ui.table import Cell, Column, Table


class Rank(NamedTuple):
    node: NodeView
    process: ProcessView


SORTS: dict[str, SortKey[Rank]] = {
    "rank": lambda rank: rank.process.rank or 0,
    "node": lambda rank: rank.node.name,
    "pid": lambda rank: rank.process.pid,
    "cpu": lambda rank: -(rank.process.cpu_percent or 0),
    "memory": lambda rank: -(rank.process.memory_bytes or 0),
    "steps": lambda rank: rank.process.progress.steps_per_second if rank.process.progress else math.inf,
    "wait": lambda rank: -(rank.process.wait_percent or 0),
    "stands": lambda rank: rank.process.stands_at or "",
    **dict.fromkeys(("bar", "mpi"), lambda rank: rank.process.mpi_percent or 0),
}
_COLUMNS = (
    Column("rank", "rank", 5, right=True),
    Column("node", "node", 10, spare=1, grow=6),
    Column("pid", "PID", 7, right=True, spare=4),
    Column("cpu", "CPU", 5, right=True),
    Column("memory", "memory", 8, right=True, spare=1),
    Column("bar", " in MPI", 10, spare=2, grow=20),
    Column("mpi", "", 4, right=True),
    Column("note", "", 4),
    Column("cores", "cores", 9, spare=2, grow=8),
    Column("devices", "device", 7, spare=3),
    Column("command", "command", 16, spare=5, grow=100),
)
# Ranks that train on devices wait in NCCL, where MPI's share says nothing.
_TRAINER_COLUMNS = (
    Column("rank", "rank", 4, right=True),
    Column("node", "node", 10, spare=3, grow=6),
    Column("pid", "PID", 7, right=True, spare=5),
    Column("devices", "device", 7, spare=1),
    Column("state", "", 8, spare=1),
    Column("steps", "steps/s", 7, right=True),
    Column("wait", "waits", 5, right=True),
    Column("cpu", "CPU", 5, right=True, spare=2),
    Column("memory", "memory", 8, right=True, spare=4),
    Column("note", "", 4, spare=3),
    Column("cores", "cores", 9, spare=6, grow=8),
    Column("stands", "stands in", 24, grow=100),
)


def _is_slow(process: ProcessView, usual: float) -> bool:
    return process.mpi_percent is not None and process.mpi_percent <= usual - 100 * SPREAD


def _rank_map(ranks: Sequence[Rank], usual: float, width: int) -> list[Line]:
    """A cell for each rank, in rank order, so that a pattern among a thousand shows."""
    cells = []
    for _, process in sorted(ranks, key=SORTS["rank"]):
        percent = None if process.mpi_percent is None else round(process.mpi_percent)
        cells.append((level(percent), "bad" if _is_slow(process, usual) else "host"))
    return flowed((cells[first : first + 16] for first in range(0, len(cells), 16)), width, " ")


def _odd_first(ranks: Sequence[Rank], usual: float) -> list[Rank]:
    usual_cpu = median(rank.process.cpu_percent or 0.0 for rank in ranks)

    def oddness(rank: Rank) -> tuple[bool, int, int, int]:
        """In steps, so that rows hold still."""
        process = rank.process
        below = 0.0 if process.mpi_percent is None else process.mpi_percent - usual
        cpu_apart = abs((process.cpu_percent or 0.0) - usual_cpu)
        is_blamed = any(process.pid in finding.pids for finding in rank.node.findings)
        return not is_blamed, min(0, round(below / 10)), -round(cpu_apart / 25), process.rank or 0

    return sorted(ranks, key=oddness)


def _cells(rank: Rank, usual: float, bar_width: int) -> dict[str, Cell]:
    node, process = rank
    is_slow = _is_slow(process, usual)
    cells: dict[str, Cell] = {
        "rank": (str(process.rank), "bold"),
        "node": node.name,
        "pid": (str(process.pid), "dim"),
        "cpu": units.percent(process.cpu_percent),
        "memory": units.size(process.memory_bytes),
        "mpi": (units.percent(process.mpi_percent), "bad bold" if is_slow else ""),
        "cores": (process.cores or "", "dim"),
        "devices": (device_names(node, process.devices), "good"),
        "command": (short_command((process.command or "")[:200]), "dim"),
    }
    states = [gpu.state for gpu in node.gpus if gpu.id in process.devices]
    cells |= {
        "state": (states[0], state_style(states[0])) if states else "",
        "steps": rate_cell(process.progress),
        "wait": units.percent(process.wait_percent),
        "stands": process.stands_at or (units.UNKNOWN, "dim"),
    }
    if is_slow:
        cells["note"] = ("slow", "bad bold")
    elif process.far_from_device:
        cells["note"] = ("far", "warn bold")
    if process.mpi_percent is not None:
        cells["bar"] = bar(process.mpi_percent / 100, bar_width, "bad" if is_slow else "host")
    return cells


def _remark(frame: Frame, shares: Sequence[float]) -> Line:
    if shares:
        figures = f"least {min(shares):.0f}% · median {median_high(shares):.0f}% · most {max(shares):.0f}%"
        return [("time in MPI: ", "dim"), (figures, "")]
    why = next((c.message for c in frame.node.collectors if c.name == "mpi" and c.message), None)
    return [(why or "No MPI library has been sampled (recordings need --mpi).", "dim")]


def rank_listing(
    frame: Frame, width: int, height: int, chosen: Target | None, sort: str | None = None
) -> Listing:
    title: Line = [("Ranks", "bold")]
    ranks = [
        Rank(node, process)
        for node in frame.snapshot.nodes
        for process in node.processes
        if process.rank is not None and process.ours
    ]
    if not ranks:
        return Listing(title, [], [[("No watched process has a rank from srun, mpirun or torchrun.", "dim")]])
    shares = [process.mpi_percent for _, process in ranks if process.mpi_percent is not None]
    usual = median_high(shares) if shares else 0.0
    are_trainers = not shares and any(process.role == Role.TRAINER for _, process in ranks)
    heading = [] if are_trainers else [_remark(frame, shares)]
    if shares and len(ranks) > height:
        picture = _rank_map(ranks, usual, width)
        if len(picture) <= height // 2:
            heading += picture
    table = Table(_TRAINER_COLUMNS if are_trainers else _COLUMNS, width)

    def draw(rank: Rank, target: Target) -> Line:
        cells = _cells(rank, usual, table.widths.get("bar", 0))
        return table.row(cells, "chosen" if target == chosen else None)

    rows = []
    for rank in sorted_by(_odd_first(ranks, usual), SORTS, sort):
        target = Target(Kind.PROCESS, str(rank.process.pid), rank.node.name)
        rows.append(Row(partial(draw, rank, target), (target,)))
    order = f"by {sort}" if sort else "the odd ones first"
    note: Line = [(f"{plural(len(ranks), 'rank')} · {order}", "dim")]
    return Listing(title, rows, [*heading, table.header(sort)], note, table)
