"""Device activity above, host cores below, and the stalls marked between them."""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from perfmon.model.devices import HISTORY
from perfmon.model.snapshot import NodeView
from perfmon.model.timeline import GAP, Point
from perfmon.monitor import Trends
from perfmon.ui.charts import area, dots, sparkline
from perfmon.ui.lines import Line

T = TypeVar("T")

AXIS = 5
ROWS_FOR_STEPS = 6  # a lower timeline has no row to spare
LEAST_SPAN = 45  # intervals
_BAND = re.compile("b+")


def _has_devices(node: NodeView, trends: Trends) -> bool:
    return bool(node.gpus or node.tiles) or any(point.mean is not None for point in trends.points)


def _has_cores(node: NodeView, trends: Trends) -> bool:
    return node.host.cores is not None or any(point.cores is not None for point in trends.points)


def timeline_lines(node: NodeView, trends: Trends, width: int, height: int) -> list[Line]:
    if height >= ROWS_FOR_STEPS and any(rate is not None for rate in trends.steps):
        return [*_activity_lines(node, trends, width, height - 1), _step_line(trends, width)]
    return _activity_lines(node, trends, width, height)


def _step_line(trends: Trends, width: int) -> Line:
    unknown: list[float | None] = [None] * (len(trends.points) - len(trends.steps))
    rates = _stretched([*unknown, *trends.steps], None, trends.count, max(1, width - AXIS))[0][1::2]
    top = max((rate for rate in rates if rate is not None), default=0.0) or 1.0
    percents = [None if rate is None else round(100 * rate / top) for rate in rates]
    return [("step ", "accent"), (sparkline(percents, len(percents)), "accent")]


def _activity_lines(node: NodeView, trends: Trends, width: int, height: int) -> list[Line]:
    points, _ = _columns(trends, max(1, width - AXIS))
    band, rows = _stall_band(points), height - 1
    if not _has_devices(node, trends):
        return [*_core_area(node, points, rows if _has_cores(node, trends) else 0), band]
    core_rows = max(1, rows * 2 // 5) if _has_cores(node, trends) and rows > 1 else 0
    return [*_device_area(points, rows - core_rows), band, *_core_area(node, points, core_rows)]


def legend(node: NodeView, trends: Trends) -> list[Line]:
    kind = "GPU"
    if node.tiles:
        kind = "device" if node.gpus else "tile"
    parts: list[Line] = []
    if len(node.gpus) + len(node.tiles) > 1:
        parts += [[("⣿", "good"), (f" lowest {kind}", "dim")], [("⡇", "warn"), (" up to the mean", "dim")]]
    elif _has_devices(node, trends):
        parts.append([("⣿", "good"), (f" {kind} busy", "dim")])
    if _has_cores(node, trends):
        parts.append([("⣿", "host"), (" busy cores", "dim")])
    return parts


def seconds_shown(trends: Trends, width: int) -> float:
    _, intervals = _columns(trends, max(1, width - AXIS))
    return intervals * trends.interval


def seconds_ago(trends: Trends, width: int, x: int) -> float:
    """How far before the chart's right edge the cell at `x` lies."""
    cells = max(1, width - AXIS)
    return seconds_shown(trends, width) * min(cells, width - 1 - x) / cells


def _columns(trends: Trends, cells: int) -> tuple[list[Point], int]:
    return _stretched(list(trends.points), GAP, trends.count, cells)


def _stretched(points: list[T], gap: T, count: int, cells: int) -> tuple[list[T], int]:
    """Two points to a cell, and how many intervals they span. A wide or young chart widens each point."""
    repeat = 1 if 2 * cells <= HISTORY + 30 else 2 * math.ceil(cells / (HISTORY + 30))
    while cells // repeat >= max(LEAST_SPAN, len(points)):
        repeat *= 2
    if repeat > 1 and cells * 2 // (repeat + 2) >= max(LEAST_SPAN, len(points)):
        repeat += 2
    if repeat > 1:
        points = [point for point in points[-(2 * cells // repeat + 1) :] for _ in range(repeat)]
    elif count % 2 and points:  # keep the pairs as they were, so that the chart scrolls whole cells
        points.append(points[-1])
    return ([gap] * (2 * cells) + points)[-2 * cells :], 2 * cells // repeat


def _axis(top: str, row: int, rows: int, style: str) -> tuple[str, str]:
    if row == 0:
        return top.rjust(AXIS - 1)[: AXIS - 1] + " ", style
    has_zero = row == rows - 1 and rows > 2
    return ("0 " if has_zero else "").rjust(AXIS), "dim"


def _core_area(node: NodeView, points: Sequence[Point], rows: int) -> list[Line]:
    if rows <= 0:
        return []
    # The scale doubles as needed: two saturated workers must show on a node of 256 cores.
    peak = max(4.0, *(point.cores or 0.0 for point in points))
    top = min(2 ** math.ceil(math.log2(peak * 1.1)), node.host.allowed_cores or math.inf)
    heights = [dots(None if point.cores is None else point.cores / top, rows) for point in points]
    return [
        [_axis(f"{top:g}", row, rows, "host"), (words, "host" if 2 * row < rows else "host-deep")]
        for row, words in enumerate(area(heights, rows))
    ]


def _device_area(points: Sequence[Point], rows: int) -> list[Line]:
    """Solid up to the lowest device, and hatched from there to the mean."""
    if rows <= 0:
        return []
    lowest = [dots(None if p.lowest is None else p.lowest / 100, rows) for p in points]
    mean = [dots(None if p.mean is None else p.mean / 100, rows) for p in points]
    heights, tops = list(lowest), []
    for left in range(0, len(points), 2):
        apart = mean[left] - lowest[left] > 1
        heights[left] = mean[left] if apart else lowest[left]
        tops.append(min(lowest[left], lowest[left + 1]) if apart else 4 * rows)
    lines = []
    for row, words in enumerate(area(heights, rows)):
        solid, middle = "good" if 2 * row < rows else "good-deep", 4 * (rows - 1 - row) + 2
        line, done = [_axis("100%", row, rows, "good")], 0
        if min(tops) < middle:
            for band in _BAND.finditer("".join(["b" if top < middle else " " for top in tops])):
                line += [(words[done : band.start()], solid), (words[band.start() : band.end()], "warn")]
                done = band.end()
        lines.append([*line, (words[done:], solid)])
    return lines


def _stall_band(points: Sequence[Point]) -> Line:
    line: Line = [(" " * AXIS, "")]
    causes = [right.cause or left.cause for left, right in zip(points[::2], points[1::2], strict=True)]
    for stalled, run in groupby(causes, key=bool):
        named = list(run)
        if not stalled:
            line.append(("─" * len(named), "frame"))
            continue
        label = next((f" {w} " for w in (f"stall: {named[-1]}", "stall") if len(w) + 4 <= len(named)), "")
        line.append((label.center(len(named), "━"), "bad bold"))
    return line
