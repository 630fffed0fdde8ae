"""The timeline with its own edges."""

from perfmon.model.snapshot import NodeView
from perfmon.monitor import Trends
from perfmon.ui.lines import Line, Panel, joined
from perfmon.ui.panels.timeline import legend, seconds_shown, timeline_lines
from perfmon.units import duration


def timeline(
    node: NodeView, trends: Trends, panel: Panel, height: int, title: str = "Timeline"
) -> list[Line]:
    heading = joined([[(title, "bold")], *legend(node, trends)], panel.width - 6)
    note: Line = [(f"last {duration(seconds_shown(trends, panel.inner))}", "dim")]
    return panel.draw(heading, timeline_lines(node, trends, panel.inner, height - panel.edges), height, note)
