"""Plain text: one snapshot from the dashboard's own panels, and one verdict for a ticket."""

from collections.abc import Sequence

from perfmon.diagnosis.verdict import job_verdict
from perfmon.model.snapshot import NodeView, Snapshot
from perfmon.moments import from_iso_time, full_time
from perfmon.samples import Status
from perfmon.text import plain, to_ascii
from perfmon.ui.frame import Choices
from perfmon.ui.lines import Line, Panel, fit, joined
from perfmon.ui.panels.banner import Headline, banner, finding_lines
from perfmon.ui.panels.edges import identity
from perfmon.ui.panels.gpus import gpu_heights, gpu_panel
from perfmon.ui.panels.host import host_heights, host_panel
from perfmon.ui.panels.nodes import node_table
from perfmon.ui.panels.processes import process_panel
from perfmon.ui.panels.progress import progress_parts
from perfmon.ui.panels.tiles import tile_heights, tile_panel
from perfmon.units import duration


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


def ticket(headline: Headline, nodes: Sequence[NodeView], wall: float, *, simulated: bool) -> str:
    """The verdict, its evidence and its advice, with where and when. No line is wrapped."""
    verdict, findings = headline
    where = [nodes[0].name if len(nodes) == 1 else f"{len(nodes)} nodes"]
    where += dict.fromkeys(f"job {node.job.id}" for node in nodes if node.job)
    lines = [f"perfmon on {', '.join(where)} at {full_time(wall)}{' (simulated)' if simulated else ''}"]
    lines.append(f"{verdict.state.upper()}: {verdict.summary}")
    lines += [f"- {evidence}" for evidence in verdict.evidence]
    if findings:
        first, *others = findings
        age = f", for {duration(round(first.duration_seconds))}" if first.duration_seconds else ""
        lines += [f"Where: {first.where_summary}"] if first.where_summary else []
        lines += [f"Advice: {first.advice}", f"Cause: {first.cause}{age}"]
        lines += [f"Also: {finding.summary}" for finding in others]
    return "\n".join(map(plain, lines))


def _node(node: NodeView, time: str, panel: Panel) -> list[Line]:
    lines = [joined([*identity(node, node.name, node.simulated), [(time, "")]], panel.width)]
    for finding in node.findings:
        lines += [*finding_lines(finding, panel.width), [(f"▌ cause: {finding.cause}", "")]]
    if not node.findings:
        lines += banner(node.verdict, (), panel.width)
    if progress := progress_parts(node):
        lines.append(joined(progress, panel.width, " · "))
    if node.gpus:
        lines += gpu_panel(node.gpus, None, panel, gpu_heights(node.gpus, panel)[0], None)
    if node.tiles:
        lines += tile_panel(node.tiles, None, panel, tile_heights(node.tiles, panel)[0], None)
    if rows := host_heights(node, panel)[0]:
        lines += host_panel(node, panel, rows)
    if node.processes:
        lines += process_panel(node, Choices(), panel, None).lines
    return lines + [
        [(f"{c.name} failed: {c.message}", "")] for c in node.collectors if c.status == Status.FAILED
    ]
