"""Tables that drop their least useful columns as the terminal narrows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from perfmon import text
from perfmon.ui.lines import Line, Span, fit

Cell = str | Span | Line
Row = Mapping[str, Cell]


class Column(NamedTuple):
    key: str
    title: str
    width: int
    right: bool = False
    spare: int = 0  # the higher, the sooner it is dropped
    grow: int = 0  # the most cells that it can use beyond its width


class Table:
    def __init__(self, columns: Sequence[Column], width: int) -> None:
        kept = list(columns)
        while (needed := sum(column.width + 1 for column in kept) - 1) > width and len(kept) > 1:
            kept.remove(max(reversed(kept), key=lambda column: column.spare))
        self.widths = {column.key: column.width for column in kept}
        self.gap = "  " if width - needed >= 2 * len(kept) else " "
        left = width - needed - (len(self.gap) - 1) * (len(kept) - 1)
        growing = sorted((column for column in kept if column.grow), key=lambda column: column.grow)
        for number, column in enumerate(growing):
            extra = max(0, min(column.grow, left // (len(growing) - number)))
            self.widths[column.key] += extra
            left -= extra
        self._columns = [(column.key, self.widths[column.key], column.right) for column in kept]
        self._titles = {column.key: column.title for column in kept}

    def header(self, sorted_by: str | None = None) -> Line:
        return self.row(
            {key: (title, "bold" if key == sorted_by else "dim") for key, title in self._titles.items()}
        )

    def column_at(self, x: int) -> str | None:
        """The key of the column that holds that cell."""
        for key, width, _ in self._columns:
            x -= width + len(self.gap)
            if x < 0:
                return key
        return None

    def row(self, cells: Row, style: str | None = None) -> Line:
        """`style` overrides that of every cell."""
        line: Line = []
        for key, width, right in self._columns:
            cell = cells.get(key, "")
            if isinstance(cell, list):
                line += [*fit(cell, width, right=right), (self.gap, "")]
                continue
            words, own = (cell, "") if isinstance(cell, str) else cell
            if len(words) <= width and words.isascii():
                line.append(((words.rjust(width) if right else words.ljust(width)) + self.gap, own))
            else:
                words = text.clip(text.plain(words), width)
                padding = " " * (width - text.width(words))
                line.append(((padding + words if right else words + padding) + self.gap, own))
        line[-1] = (line[-1][0].removesuffix(self.gap), line[-1][1])
        return line if style is None else [("".join([words for words, _ in line]), style)]
