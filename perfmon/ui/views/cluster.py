"""Many nodes at once: a row for each node, and a row for each rank."""

from statistics import median, median_high

from perfmon import units
from perfmon.diagnosis.mpi_rules import SPREAD
from perfmon.diagnosis.verdict import job_verdict, working_devices
from perfmon.model.snapshot import NodeView, ProcessView
from perfmon.text import plural
from perfmon.ui.charts import bar, level
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel, flowed, window
from perfmon.ui.palette import state_style
from perfmon.ui.panels.banner import banner
from perfmon.ui.panels.processes import device_names, short_command
from perfmon.ui.table import Cell, Column, Table

_URGENCY = {"stall": 1, "warning": 2, "unknown": 3}


def _worst_first(node: NodeView) -> tuple[int, int]:
    straggles = any(finding.cause == "straggler" for finding in node.findings)
    held_up = node.verdict.state == "stall" and not node.findings
    lowest = min((percent for _, percent in working_devices(node)), default=100)
    rank = 0 if straggles else 4 if held_up else _URGENCY.get(node.verdict.state, 5)
    return rank, min(4, round(lowest / 20))  # in steps, so that rows hold still


def _device_cells(node: NodeView, doubled: bool) -> Line:
    devices = [(gpu.sm_percent, gpu.state) for gpu in node.gpus]
    devices += [
        (None if tile.idle_percent is None else 100 - tile.idle_percent, tile.state) for tile in node.tiles
    ]
    cells = []
    for percent, state in devices:
        glyph = (
            units.UNKNOWN if percent is None else "·" if state in ("free", "other") else level(round(percent))
        )
        cells.append((glyph * 2 + " " if doubled else glyph, state_style(state)))
    return cells


def node_table(nodes: list[NodeView], chosen: object, panel: Panel, height: int | None) -> Drawn:
    nodes = sorted(nodes, key=_worst_first)
    keys: list[object] = [("node", node.name) for node in nodes]
    most = max(len(node.gpus) + len(node.tiles) for node in nodes)
    doubled = 3 * most <= panel.inner // 5
    columns = [
        Column("node", "node", min(20, max(4, *(len(node.name) for node in nodes)))),
        *(
            [Column("devices", "devices", max(7, min(panel.inner // 3, most * (3 if doubled else 1))))]
            if most
            else []
        ),
        *(
            [
                Column("lowest", "lowest", 6, right=True, spare=1),
                Column("mean", "mean", 4, right=True, spare=3),
            ]
            if most
            else []
        ),
        Column("cores", "busy cores", 10, right=True, spare=2),
        Column("memory", "memory", 12, right=True, spare=4),
        Column("state", "", 8),
        Column("summary", "", 24, grow=140),
    ]
    table = Table(columns, panel.inner)
    rows = len(nodes) if height is None else height - panel.edges - 1
    shown = window(len(nodes), keys.index(chosen) if chosen in keys else 0, rows)
    body = [table.header()]
    for node in (nodes[number] for number in shown):
        busy, host = [percent for _, percent in working_devices(node)], node.host
        held_up = node.verdict.state == "stall" and not node.findings
        state = "stale" if node.stale else "waiting" if held_up else node.verdict.state
        reason = f": {node.verdict.evidence[0]}" if node.stale and node.verdict.evidence else ""
        cells: dict[str, Cell] = {
            "node": (node.name, "chosen" if chosen == ("node", node.name) else "bold"),
            "devices": _device_cells(node, doubled),
            "lowest": units.percent(min(busy, default=None)),
            "mean": units.percent(sum(busy) / len(busy) if busy else None),
            "cores": f"{units.number(host.busy_cores, 1)}/{units.number(host.allowed_cores)}",
            "memory": units.size_of(host.memory_used_bytes, host.memory_limit_bytes),
            "state": (state, f"{state_style(state)} bold"),
            "summary": (node.verdict.summary + reason, "" if node.findings else "dim"),
        }
        body.append(table.row(cells))
    note = f"{len(shown)} of {len(nodes)} · " if len(shown) < len(nodes) else ""
    return Drawn(panel.draw([("Nodes", "bold")], body, height, [(f"{note}worst first", "dim")]), keys)


def _top(frame: Frame, width: int, height: int) -> list[Line]:
    nodes, node = frame.snapshot.nodes, frame.node
    shared = len(nodes) > 1 and node.verdict.state != "quiz"
    verdict, findings = job_verdict(nodes) if shared else (node.verdict, list(node.findings))
    return banner(verdict, findings, width, min(height, 5 if width < 110 else 4))


def overview(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    top = _top(frame, width, height)
    listed = node_table(
        list(frame.snapshot.nodes), choices.chosen, Panel(width, height < 30), height - len(top)
    )
    return Drawn(top + listed.lines, listed.keys)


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
    top = _top(frame, width, min(3, height))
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
    table = Table(_RANK_COLUMNS, panel.inner)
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
    note: Line = [(f"{plural(len(ranks), 'rank')} · the odd ones first", "dim")]
    return Drawn(top + panel.draw([("Ranks", "bold")], body, height - len(top), note), keys)


_RANK_COLUMNS = (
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


def _rank_remarks(frame: Frame, any_ranks: bool, shares: list[float], usual: float) -> list[Line]:
    if not any_ranks:
        return [[("No watched process has a rank from srun, mpirun or torchrun.", "dim")]]
    if shares:
        return [
            [
                ("time in MPI: ", "dim"),
                (f"least {min(shares):.0f}% · median {usual:.0f}% · most {max(shares):.0f}%", ""),
            ]
        ]
    why = next((c.message for c in frame.node.collectors if c.name == "mpi" and c.message), None)
    return [
        [
            (
                why or "No MPI library has been sampled (recordings need --mpi).",
                "dim",
            )
        ]
    ]
