"""One node at a glance, and its processes in full."""

from collections.abc import Sequence

from perfmon._retired.ui.layout import share_rows
from perfmon._retired.ui.timeline import timeline
from perfmon.model.snapshot import Finding, Verdict
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel, beside
from perfmon.ui.panels.banner import banner, least_height
from perfmon.ui.panels.gpus import gpu_panel
from perfmon.ui.panels.host import has_host, host_panel
from perfmon.ui.panels.processes import process_panel
from perfmon.ui.panels.tiles import by_rdu, tile_panel

SIDE_BY_SIDE_WIDTH = 130
TIGHT_HEIGHT = 30


def brief_banner(
    verdict: Verdict, findings: Sequence[Finding], width: int, most_rows: int, spare_rows: int = 0
) -> list[Line]:
    """For the top of a list."""
    rows = least_height(verdict, findings, width) + spare_rows
    return banner(verdict, findings, width, min(most_rows, rows))


def dashboard(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    node, trends = frame.node, frame.trends
    panel = Panel(width, tight=height < TIGHT_HEIGHT)
    host_box = Panel(min(76, max(46, width // 3)), panel.tight) if width >= SIDE_BY_SIDE_WIDTH else panel
    rows = share_rows(node, panel, host_box, height)
    lines = banner(node.verdict, node.findings, width, rows.verdict)
    keys: list[object] = [("gpu", gpu.id) for gpu in node.gpus]
    keys += [("rdu", rdu) for rdu in by_rdu(node.tiles)]
    if rows.timeline:
        lines += timeline(node, trends, panel, rows.timeline)
    if rows.gpus > 0:
        lines += gpu_panel(node.gpus, trends, panel, rows.gpus, choices.chosen)
    if rows.tiles > 0:
        lines += tile_panel(node.tiles, trends, panel, rows.tiles, choices.chosen)
    host = host_panel(node, host_box, rows.host) if rows.host > 0 and has_host(node) else []
    if rows.processes <= 0:
        return Drawn(lines + host, keys)
    if host and host_box is not panel:
        listed = process_panel(node, choices, Panel(width - host_box.width, panel.tight), rows.processes)
        return Drawn(lines + beside(host, listed.lines), keys + listed.keys)
    listed = process_panel(node, choices, panel, rows.processes)
    return Drawn(lines + host + listed.lines, keys + listed.keys)


def process_list(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    top = brief_banner(frame.node.verdict, frame.node.findings, width, height)
    listed = process_panel(frame.node, choices, Panel(width, height < TIGHT_HEIGHT), height - len(top))
    return Drawn(top + listed.lines, listed.keys)
