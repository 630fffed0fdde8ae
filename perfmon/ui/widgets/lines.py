"""The two bases of the panels: a widget of lines, and one whose rows scroll and can be chosen."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from rich.segment import Segment
from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.reactive import var
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from perfmon import text
from perfmon.ui.frame import Frame
from perfmon.ui.glossary import explain
from perfmon.ui.lines import Line, fit, merged, width_of, word_at
from perfmon.ui.listing import Listing, Target
from perfmon.ui.themes import STYLES, line_styles

LEAST_NOTE_CELLS = 12  # a note that would be cut shorter is left out


def content_of(line: Line) -> Content:
    """Other people's text stays text: it is never read as markup."""
    return Content.assemble(*((text.plain(words), STYLES[style]) for words, style in line))


class LineWidget(Widget):
    """Draws each frame that it is given, and repaints only the lines that changed."""

    frame: var[Frame | None] = var(None, init=False, always_update=True)

    def __init__(self, *children: Widget, **options: Any) -> None:
        super().__init__(*children, **options)
        self.room = Size(80, 1)  # for the lines; unlike `size`, it is remembered while the widget is hidden
        self.lines: list[Line] = []
        self._line_width = 0
        self._labels: tuple[Line, Line] = ([], [])

    def draw(self, frame: Frame) -> list[Line]:
        """The lines that fill `room`."""
        raise NotImplementedError

    def meaning_at(self, x: int, y: int) -> str | None:
        """For the tooltip."""
        return None

    def meaning_of_title(self) -> str | None:
        return None

    def watch_frame(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.set_room(self.scrollable_content_region.size)

    def set_room(self, room: Size) -> None:
        if room != self.room:
            self.room = room
            self.redraw()

    def redraw(self) -> None:
        if self.frame:
            self.show_lines(self.draw(self.frame))

    def show_lines(self, lines: list[Line]) -> None:
        width, height = self.room
        self._line_width = width
        old_lines, self.lines = self.lines, [fit(line, width) for line in lines[:height]]
        pairs = enumerate(zip_longest(old_lines, self.lines))
        changes = [Region(0, y, width, 1) for y, (old, new) in pairs if old != new]
        if changes:
            self.refresh(*changes)

    def label(self, title: Line, note: Line) -> None:
        """Set the words on the border. With no bottom border, the note follows the title."""
        if not self.styles.border_bottom[0]:
            left = self.room.width - width_of(title) - len("─  ──  ")
            is_legible = left >= min(width_of(note), LEAST_NOTE_CELLS)
            after = [(" ── ", "frame"), *note] if note and is_legible else []
            title, note = [("─ ", "frame"), *title, *after, (" ", "")], []
        if (title, note) != self._labels:  # setting them repaints the whole widget
            self._labels = (title, note)
            self.border_title, self.border_subtitle = content_of(title), content_of(note)

    def render_line(self, y: int) -> Strip:
        styles = line_styles(self.app.theme)
        if y >= len(self.lines):
            return Strip.blank(self.size.width, styles[""])
        segments = [Segment(words, styles[style]) for words, style in merged(self.lines[y])]
        return Strip(segments, self._line_width)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        offset = event.get_content_offset(self)
        if offset is not None:
            meaning = self.meaning_at(*offset)
        else:
            meaning = self.meaning_of_title() if event.y == 0 else None
        self.tooltip = Content(meaning) if meaning else None


class ListPanel(ScrollView, LineWidget, can_focus=False):
    """A listing under a heading that stays put. Its view says which row is chosen."""

    GLOSSARY_SECTION = ""
    SORTABLE: Collection[str] = ()  # the keys of the columns that a click sorts by

    @dataclass
    class RowClicked(Message):
        target: Target

    def __init__(self) -> None:
        super().__init__(classes="panel")
        self.listing = Listing([], [])
        self.chosen: Target | None = None
        self.sort: str | None = None  # the key of a column, or None for the panel's own order

    def list_rows(self, frame: Frame) -> Listing:
        raise NotImplementedError

    def sort_by(self, column: str) -> None:
        """A second click on a column gives the panel's own order back."""
        if column in self.SORTABLE:
            self.sort = None if column == self.sort else column

    def draw(self, frame: Frame) -> list[Line]:
        listing = self.listing = self.list_rows(frame)
        self.label(listing.title, listing.note)
        # Each change lays out the screen again, so a list that fits keeps one size as rows come and go.
        self.virtual_size = Size(0, max(self.room.height, len(listing.heading) + len(listing.rows)))
        return self._lines_in_sight()

    @property
    def _rows_in_sight(self) -> int:
        return max(1, self.room.height - len(self.listing.heading))

    def _lines_in_sight(self) -> list[Line]:
        first = self.scroll_offset.y
        rows = self.listing.rows[first : first + self._rows_in_sight]
        return [*self.listing.heading, *(row.draw() for row in rows)]

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.show_lines(self._lines_in_sight())

    def scroll_to_chosen(self) -> None:
        row = self.listing.row_of(self.chosen)
        if row is not None:
            self.scroll_to(y=min(row, max(self.scroll_y, row + 1 - self._rows_in_sight)), animate=False)

    def _cell_at(self, x: int, y: int) -> tuple[Target | None, str | None]:
        """What the row there stands for, and the key of the column."""
        listing = self.listing
        across = len(listing.rows[0].targets) if listing.rows else 1
        place, x = divmod(x, max(1, (self.room.width + 2) // max(1, across)))
        column = listing.table.column_at(x) if listing.table else None
        number = self.scroll_offset.y + y - len(listing.heading)
        if y < len(listing.heading) or number >= len(listing.rows):
            return None, column
        targets = listing.rows[number].targets
        return (targets[place] if place < len(targets) else None), column

    def _is_header(self, y: int) -> bool:
        return y == len(self.listing.heading) - 1

    def meaning_at(self, x: int, y: int) -> str | None:
        target, column = self._cell_at(x, y)
        if target and column == "state" and y < len(self.lines):
            return explain("States", word_at(self.lines[y], x))
        return explain(self.GLOSSARY_SECTION, column) if target or self._is_header(y) else None

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:  # on the border
            return
        target, column = self._cell_at(*offset)
        if target:
            self.post_message(self.RowClicked(target))
        elif column and self._is_header(offset.y):
            self.sort_by(column)
            self.redraw()
