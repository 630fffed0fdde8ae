"""Bars, sparklines and area charts, cheap enough to draw on every tick."""

from collections.abc import Sequence
from functools import lru_cache

from perfmon.ui.lines import Line

LEVELS = "▁▂▃▄▅▆"  # short of the full cell, so that rows stay apart
_SPARK: dict[int | None, str] = {percent: LEVELS[(percent + 10) // 20] for percent in range(101)}
_SPARK[None] = " "
_LEFT, _RIGHT = (0, 0x40, 0x44, 0x46, 0x47), (0, 0x80, 0xA0, 0xB0, 0xB8)  # braille dots, from the bottom


def bar(share: float | None, width: int, style: str) -> Line:
    filled = round(width * min(1.0, max(0.0, share or 0.0)))
    return [("■" * filled, style), ("·" * (width - filled), "frame")]


def stacked_bar(parts: Sequence[tuple[float, str, str]], width: int) -> Line:
    """Each part is a percentage, a glyph and a style. What is left over is idle."""
    line: Line = []
    used = 0
    for percent, glyph, style in parts:
        cells = max(0, min(width - used, round(percent * width / 100)))
        line.append((glyph * cells, style))
        used += cells
    return [*line, ("·" * (width - used), "frame")]


def level(percent: int | None) -> str:
    return _SPARK.get(percent, LEVELS[-1])


def sparkline(percents: Sequence[int | None], width: int) -> str:
    """Unknown values leave a gap."""
    return "".join([_SPARK.get(percent, LEVELS[-1]) for percent in percents[-width:]]).rjust(width)


def dots(share: float | None, rows: int) -> int:
    """A known zero gets one dot, so that it differs from a gap."""
    return 0 if share is None else max(1, min(4 * rows, round(4 * rows * share)))


@lru_cache(maxsize=2048)
def _column(left: int, right: int, rows: int) -> str:
    cells = (
        _LEFT[max(0, min(4, left - 4 * row))] | _RIGHT[max(0, min(4, right - 4 * row))] for row in range(rows)
    )
    return "".join(chr(0x2800 + cell) if cell else " " for cell in cells)[::-1]


def area(heights: Sequence[int], rows: int) -> list[str]:
    """A filled braille chart, top row first, with two heights in dots to each cell."""
    columns = "".join(
        [_column(left, right, rows) for left, right in zip(heights[::2], heights[1::2], strict=True)]
    )
    return [columns[row::rows] for row in range(rows)]
