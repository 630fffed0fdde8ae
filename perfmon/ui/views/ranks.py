"""A row for each rank, the odd ones first."""

from statistics import median, median_high

from perfmon import units
from perfmon.diagnosis.rules.mpi import SPREAD
from perfmon.model.snapshot import NodeView, ProcessView
from perfmon.text import plural
from perfmon.ui.charts import bar, level
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel, flowed, window
from perfmon.ui.panels.processes import device_names, short_command
from perfmon.ui.table import Cell, Column, Table
from perfmon.ui.views.cluster import job_banner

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


def _rank_map(ranks: list[tuple[NodeView, ProcessView]], usual: float, width: int) -> list[Line]:
    """A cell for each rank, in rank order, so that a pattern among a thousand shows."""
    cells = [
        (
            level(None if p.mpi_percent is None else round(p.mpi_percent)),
            "bad" if _is_slow(p, usual) else "host",
        )
        for _, p in sorted(ranks, key=lambda pair: pair[1].rank or 0)
    ]
    return flowed((cells[first : first + 16] for first in range(0, len(cells), 16)), width, " ")


def _is_slow(process: ProcessView, usual: float) -> bool:
    return process.mpi_percent is not None and process.mpi_percent <= usual - 100 * SPREAD


def ranks_view(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    top = job_banner(frame, width, height)
    ranks = [
        (node, p) for node in frame.snapshot.nodes for p in node.processes if p.rank is not None and p.ours
    ]
    shares = [p.mpi_percent for _, p in ranks if p.mpi_percent is not None]
    usual = median_high(shares) if shares else 0.0
    cpu = median([p.cpu_percent or 0.0 for _, p in ranks] or [0.0])

    def oddness(pair: tuple[NodeView, ProcessView]) -> tuple[int, int, int]:
        process = pair[1]
        below = 0.0 if process.mpi_percent is None else process.mpi_percent - usual
        return (
            min(0, round(below / 10)),
            -round(abs((process.cpu_percent or 0.0) - cpu) / 25),
            process.rank or 0,
        )

    ranks.sort(key=oddness)
    keys: list[object] = [("process", str(p.pid), node.name) for node, p in ranks]
    panel = Panel(width, height < 30)
    rows = height - len(top) - panel.edges
    body = _rank_remarks(frame, bool(ranks), shares, usual)
    if len(ranks) > rows and shares and len(picture := _rank_map(ranks, usual, panel.inner)) <= rows // 2:
        body += picture
    table = Table(_COLUMNS, panel.inner)
    body += [table.header()] if ranks else []
    shown = window(len(ranks), keys.index(choices.chosen) if choices.chosen in keys else 0, rows - len(body))
    for number in shown:
        node, process = ranks[number]
        slow = _is_slow(process, usual)
        cells: dict[str, Cell] = {
            "rank": (str(process.rank), "bold"),
            "node": node.name,
            "pid": (str(process.pid), "dim"),
            "cpu": units.percent(process.cpu_percent),
            "memory": units.size(process.memory_bytes),
            "mpi": (units.percent(process.mpi_percent), "bad bold" if slow else ""),
            "note": ("slow", "bad bold") if slow else ("far", "warn bold") if process.far_from_device else "",
            "cores": (process.cores or "", "dim"),
            "devices": (device_names(node, process.devices), "good"),
            "command": (short_command((process.command or "")[:200]), "dim"),
        }
        if process.mpi_percent is not None:
            cells["bar"] = bar(
                process.mpi_percent / 100, table.widths.get("bar", 0), "bad" if slow else "host"
            )
        body.append(table.row(cells, "chosen" if keys[number] == choices.chosen else None))
    note: Line = [(f"{plural(len(ranks), 'rank')} · the odd ones first", "dim")] if ranks else []
    return Drawn(top + panel.draw([("Ranks", "bold")], body, height - len(top), note), keys)


def _rank_remarks(frame: Frame, any_ranks: bool, shares: list[float], usual: float) -> list[Line]:
    if not any_ranks:
        return [[("No watched process has a rank from srun, mpirun or torchrun.", "dim")]]
    if shares:
        figures = f"least {min(shares):.0f}% · median {usual:.0f}% · most {max(shares):.0f}%"
        return [[("time in MPI: ", "dim"), (figures, "")]]
    why = next((c.message for c in frame.node.collectors if c.name == "mpi" and c.message), None)
    return [[(why or "No MPI library has been sampled (recordings need --mpi).", "dim")]]
