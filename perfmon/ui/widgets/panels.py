"""A widget for each panel. Each hands its frame to a function in `perfmon.ui.panels`."""

from collections.abc import Callable
from dataclasses import dataclass

from textual import events
from textual.geometry import Size
from textual.message import Message

from perfmon.ui.frame import Choices, Frame
from perfmon.ui.glossary import explain
from perfmon.ui.lines import Line, joined, word_at
from perfmon.ui.listing import Listing
from perfmon.ui.panels import gpus, host, nodes, processes, ranks, tiles, timeline
from perfmon.ui.panels.events import SORTS as EVENT_SORTS
from perfmon.ui.panels.events import event_listing
from perfmon.ui.panels.progress import progress_parts
from perfmon.ui.widgets.lines import LineWidget, ListPanel
from perfmon.units import duration


class TimelinePanel(LineWidget):
    @dataclass
    class MomentClicked(Message):
        moment: float

    def __init__(self, *, names_node: bool = False) -> None:
        super().__init__(classes="panel")
        self._names_node = names_node

    def draw(self, frame: Frame) -> list[Line]:
        width, height = self.room
        title = f"Timeline of {frame.node.name[:30]}" if self._names_node else "Timeline"
        span: Line = [(f"last {duration(timeline.seconds_shown(frame.trends, width))}", "dim")]
        parts = [[(title, "bold")], *progress_parts(frame.node), *timeline.legend(frame.node, frame.trends)]
        self.label(joined(parts, width - 4), span)
        return timeline.timeline_lines(frame.node, frame.trends, width, height)

    def meaning_of_title(self) -> str | None:
        return explain("Timeline", "title")

    def meaning_at(self, x: int, y: int) -> str | None:
        if y >= len(self.lines):
            return None
        styles = {style for _, style in self.lines[y]}
        if "accent" in styles:
            return explain("Timeline", "steps")
        if styles & {"host", "host-deep"}:
            return explain("Timeline", "cores")
        return explain("Timeline", "devices" if styles & {"good", "good-deep"} else "stall")

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if self.frame and offset is not None:
            ago = timeline.seconds_ago(self.frame.trends, self.room.width, offset.x)
            self.post_message(self.MomentClicked(self.frame.time - ago))


class GpuPanel(ListPanel):
    GLOSSARY_SECTION = "GPUs"
    SORTABLE = gpus.SORTS

    def list_rows(self, frame: Frame) -> Listing:
        width, height = self.room
        listed = frame.node.gpus
        if not listed:
            return Listing([], [])
        if height > len(listed):
            return gpus.gpu_table(listed, frame.trends, width, self.chosen, self.sort)
        return gpus.gpu_grid(listed, frame.trends, width, max(1, height), self.chosen)


class TilePanel(ListPanel):
    GLOSSARY_SECTION = "Tiles"

    def list_rows(self, frame: Frame) -> Listing:
        if not frame.node.tiles:
            return Listing([], [])
        return tiles.tile_listing(frame.node.tiles, frame.trends, *self.room, self.chosen)


class HostPanel(LineWidget):
    def __init__(self) -> None:
        super().__init__(classes="panel")

    def draw(self, frame: Frame) -> list[Line]:
        self.label(host.host_title(frame.node.host), host.host_note(frame.node.host))
        return host.host_lines(frame.node, *self.room)

    def meaning_at(self, x: int, y: int) -> str | None:
        """Figures follow their labels, so it is that of the nearest label to the left."""
        if y >= len(self.lines) or not word_at(self.lines[y], self.room.width):
            return None
        meanings = (explain("Host", word_at(self.lines[y], left)) for left in range(x, -1, -1))
        return next(filter(None, meanings), explain("Host", "cores"))


class ProcessPanel(ListPanel):
    """Its order and its filter are in `choices`, which the views that list processes share."""

    GLOSSARY_SECTION = "Processes"

    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self._choices = choices

    def list_rows(self, frame: Frame) -> Listing:
        return processes.process_listing(frame.node, self._choices, self.room.width, self.chosen)

    def sort_by(self, column: str) -> None:
        self._choices.sort = column


class NodePanel(ListPanel):
    GLOSSARY_SECTION = "Nodes and events"
    SORTABLE = nodes.SORTS

    def list_rows(self, frame: Frame) -> Listing:
        width, height = self.room
        return nodes.node_listing(frame.snapshot.nodes, width, self.chosen, self.sort, height=height)


class EventPanel(ListPanel):
    GLOSSARY_SECTION = "Nodes and events"
    SORTABLE = EVENT_SORTS

    def list_rows(self, frame: Frame) -> Listing:
        return event_listing(frame, self.room.width, self.chosen, self.sort)


class RankPanel(ListPanel):
    GLOSSARY_SECTION = "Processes"
    SORTABLE = ranks.SORTS

    def list_rows(self, frame: Frame) -> Listing:
        return ranks.rank_listing(frame, *self.room, self.chosen, self.sort)


class PagePanel(ListPanel):
    """A page of text to scroll, from a function of the frame and the room."""

    def __init__(self, write: Callable[[Frame, Size], Listing]) -> None:
        super().__init__()
        self._write = write

    def list_rows(self, frame: Frame) -> Listing:
        return self._write(frame, self.room)
