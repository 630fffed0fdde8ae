"""The overview of many nodes."""

from perfmon._retired.ui.dashboard import brief_banner
from perfmon._retired.ui.timeline import timeline
from perfmon.model.snapshot import NodeView
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel
from perfmon.ui.panels.banner import job_headline
from perfmon.ui.panels.gpus import gpu_heights, gpu_panel
from perfmon.ui.panels.nodes import node_table, worst_first
from perfmon.ui.panels.tiles import tile_heights, tile_panel

PREVIEW_ROWS, MOST_TIMELINE_ROWS = 4, 22


def job_banner(frame: Frame, width: int, most_rows: int, spare_rows: int = 0) -> list[Line]:
    return brief_banner(*job_headline(frame), width, most_rows, spare_rows)


def overview(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    """Rows that the table does not need go to the chosen node, or else the worst."""
    nodes = frame.snapshot.nodes
    top, panel = job_banner(frame, width, height, 2 if width < 110 else 1), Panel(width, height < 30)
    node = next((n for n in nodes if choices.chosen == ("node", n.name)), min(nodes, key=worst_first))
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
