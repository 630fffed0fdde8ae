"""One snapshot as plain text, from the dashboard's own panels."""

from perfmon.diagnosis.verdict import job_verdict
from perfmon.model.snapshot import NodeView, Snapshot
from perfmon.moments import from_iso_time, full_time
from perfmon.text import to_ascii
from perfmon.ui.frame import Choices
from perfmon.ui.lines import Line, Panel, fit, joined
from perfmon.ui.panels.banner import banner, finding_lines
from perfmon.ui.panels.edges import identity
from perfmon.ui.panels.gpus import gpu_heights, gpu_panel
from perfmon.ui.panels.host import host_heights, host_panel
from perfmon.ui.panels.processes import process_panel
from perfmon.ui.panels.tiles import tile_heights, tile_panel
from perfmon.ui.views.cluster import node_table


def printout(snapshot: Snapshot, width: int, *, ascii_only: bool) -> str:
    panel, nodes = Panel(width, tight=True), snapshot.nodes
    time = full_time(from_iso_time(snapshot.time))
    lines: list[Line] = []
    if len(nodes) > 1:
        lines += [*banner(*job_verdict(nodes), width), *node_table(list(nodes), None, panel, None).lines, []]
    for node in nodes:
        if len(nodes) <= 4 or node.findings:
            lines += [*_node(node, time, panel), []]
    text = "\n".join("".join(words for words, _ in fit(line, width)).rstrip() for line in lines).rstrip()
    return to_ascii(text) if ascii_only else text


def _node(node: NodeView, time: str, panel: Panel) -> list[Line]:
    lines = [joined([*identity(node, node.name, node.simulated), [(time, "")]], panel.width)]
    for finding in node.findings:
        lines += [*finding_lines(finding, panel.width), [(f"▌ cause: {finding.cause}", "")]]
    if not node.findings:
        lines += banner(node.verdict, (), panel.width)
    if node.gpus:
        lines += gpu_panel(node.gpus, None, panel, gpu_heights(node.gpus, panel)[0], None)
    if node.tiles:
        lines += tile_panel(node.tiles, None, panel, tile_heights(node.tiles, panel)[0], None)
    if rows := host_heights(node, panel)[0]:
        lines += host_panel(node, panel, rows)
    if node.processes:
        lines += process_panel(node, Choices(), panel, None).lines
    return lines + [[(f"{c.name} failed: {c.message}", "")] for c in node.collectors if c.status == "failed"]
