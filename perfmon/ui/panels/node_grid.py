"""More nodes than a list can show: a cell for each, in the order of their names."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from perfmon.ui.lines import Line, Span, joined

GROUP = 16  # cells between gaps, to count by
MOST_NAME_CELLS = 16


class Mark(NamedTuple):
    """How a node looks in the grid. Where a cell stands for several, the most urgent shows."""

    urgency: int  # the lowest is the most urgent
    glyph: str
    style: str
    meaning: str


def node_grid(names: Sequence[str], marks: Sequence[Mark], width: int, most_rows: int) -> list[Line]:
    """Each row begins with the name of its first node. The last line is the key."""
    name_width = min(MOST_NAME_CELLS, max(map(len, names)))
    groups = max(1, (width - name_width) // (GROUP + 1))
    row_cells = GROUP * 2 ** int(math.log2(groups))  # so that a rack's nodes line up
    per_cell = math.ceil(len(marks) / (row_cells * max(1, most_rows)))
    cells = [min(marks[start : start + per_cell]) for start in range(0, len(marks), per_cell)]
    lines: list[Line] = []
    for start in range(0, len(cells), row_cells):
        line: Line = [(names[start * per_cell][-name_width:].ljust(name_width), "dim")]
        for first in range(start, min(len(cells), start + row_cells), GROUP):
            line += [(" ", ""), *_spans(cells[first : first + GROUP])]
        lines.append(line)
    return [*lines, _key(marks, per_cell, width)]


def _spans(cells: Sequence[Mark]) -> list[Span]:
    return [(mark.glyph * len(list(run)), mark.style) for mark, run in groupby(cells)]


def _key(marks: Sequence[Mark], per_cell: int, width: int) -> Line:
    parts: list[Line] = [
        [(mark.glyph, mark.style), (f" {len(list(run))} {mark.meaning}", "")]
        for mark, run in groupby(sorted(marks))
    ]
    if per_cell > 1:
        parts.append([(f"each cell is the worst of {per_cell} nodes", "dim")])
    return joined(parts, width, "   ")
