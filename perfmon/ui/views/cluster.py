"""Many nodes at once: a row for each."""

from perfmon import units
from perfmon.diagnosis.verdict import job_verdict, working_devices
from perfmon.model.snapshot import NodeView
from perfmon.ui.charts import level
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel, window
from perfmon.ui.palette import state_style
from perfmon.ui.panels.banner import brief_banner
from perfmon.ui.panels.gpus import gpu_heights, gpu_panel
from perfmon.ui.panels.tiles import tile_heights, tile_panel
from perfmon.ui.panels.timeline import timeline
from perfmon.ui.table import Cell, Column, Table

PREVIEW_ROWS, MOST_TIMELINE_ROWS = 4, 22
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
    of_devices = [
        Column("devices", "devices", max(7, min(panel.inner // 3, most * (3 if doubled else 1)))),
        Column("lowest", "lowest", 6, right=True, spare=1),
        Column("mean", "mean", 4, right=True, spare=3),
    ]
    columns = [
        Column("node", "node", min(20, max(4, *(len(node.name) for node in nodes)))),
        *(of_devices if most else []),
        Column("cores", "busy cores", 12, right=True, spare=2),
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
        words = [*(node.verdict.evidence if node.stale else ()), node.verdict.summary]
        cells: dict[str, Cell] = {
            "node": (node.name, "chosen" if chosen == ("node", node.name) else "bold"),
            "devices": _device_cells(node, doubled),
            "lowest": units.percent(min(busy, default=None)),
            "mean": units.percent(sum(busy) / len(busy) if busy else None),
            "cores": f"{units.number(host.busy_cores, 1)} of {host.allowed_cores:g}"
            if host.allowed_cores
            else units.UNKNOWN,
            "memory": units.size_of(host.memory_used_bytes, host.memory_limit_bytes),
            "state": (state, f"{state_style(state)} bold"),
            "summary": (" · ".join(words), "" if node.findings else "dim"),
        }
        body.append(table.row(cells))
    note = f"{len(shown)} of {len(nodes)} · " if len(shown) < len(nodes) else ""
    return Drawn(panel.draw([("Nodes", "bold")], body, height, [(f"{note}worst first", "dim")]), keys)


def job_banner(frame: Frame, width: int, most_rows: int, spare_rows: int = 0) -> list[Line]:
    nodes, node = frame.snapshot.nodes, frame.node
    shared = len(nodes) > 1 and node.verdict.state != "quiz"
    verdict, findings = job_verdict(nodes) if shared else (node.verdict, list(node.findings))
    return brief_banner(verdict, findings, width, most_rows, spare_rows)


def overview(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    """Rows that the table does not need go to the chosen node, or else the worst."""
    nodes = frame.snapshot.nodes
    top, panel = job_banner(frame, width, height, 2 if width < 110 else 1), Panel(width, height < 30)
    node = next((n for n in nodes if choices.chosen == ("node", n.name)), min(nodes, key=_worst_first))
    spare = height - len(top) - panel.edges - 1 - len(nodes)
    below = _preview(node, frame, panel, spare) if spare >= panel.edges + PREVIEW_ROWS else []
    listed = node_table(list(nodes), choices.chosen, panel, height - len(top) - len(below))
    return Drawn(top + listed.lines + below, listed.keys)


def _preview(node: NodeView, frame: Frame, panel: Panel, height: int) -> list[Line]:
    trends = frame.trends_of(node.name)
    room = height - panel.edges - PREVIEW_ROWS
    devices: list[Line] = []
    if node.gpus and (rows := next((n for n in gpu_heights(node.gpus, panel) if n <= room), 0)):
        devices += gpu_panel(node.gpus, trends, panel, rows, None)
    room -= len(devices)
    if node.tiles and (rows := next((n for n in tile_heights(node.tiles, panel) if n <= room), 0)):
        devices += tile_panel(node.tiles, trends, panel, rows, None)
    rows = min(height - len(devices), MOST_TIMELINE_ROWS)
    return timeline(node, trends, panel, rows, f"Timeline of {node.name[:30]}") + devices
