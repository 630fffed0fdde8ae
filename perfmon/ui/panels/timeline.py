"""Device activity above, host cores below, and the stalls marked between them."""

import math
import re
from collections.abc import Sequence
from itertools import groupby

from perfmon.model.devices import HISTORY
from perfmon.model.snapshot import NodeView
from perfmon.model.timeline import GAP, Point
from perfmon.monitor import Trends
from perfmon.ui.charts import area, dots
from perfmon.ui.lines import Line, Panel, joined
from perfmon.units import duration

AXIS = 5
LEAST_SPAN = 45  # intervals
_BAND = re.compile("b+")


def timeline(
    node: NodeView, trends: Trends, panel: Panel, height: int, title: str = "Timeline"
) -> list[Line]:
    cells = max(1, panel.inner - AXIS)
    points, span = _columns(trends, cells)
    rows = height - panel.edges
    has_devices = bool(node.gpus or node.tiles) or any(point.mean is not None for point in points)
    has_host = node.host.cores is not None or any(point.cores is not None for point in points)
    host_rows = 0 if not has_host else max(1, (rows - 1) * 2 // 5) if has_devices else rows - 1
    device_rows = rows - 1 - host_rows if has_devices else 0
    # The scale doubles as needed: two saturated workers must show on a node of 256 cores.
    peak = max(4.0, *(point.cores or 0.0 for point in points))
    cores = min(2 ** math.ceil(math.log2(peak * 1.1)), node.host.allowed_cores or math.inf)
    body = _device_area(points, device_rows) if device_rows > 0 else []
    if host_rows > 0:
        chart = area(
            [dots(None if p.cores is None else p.cores / cores, host_rows) for p in points], host_rows
        )
        host = [
            [
                _axis(f"{cores:g}", row, host_rows, "host"),
                (words, "host" if 2 * row < host_rows else "host-deep"),
            ]
            for row, words in enumerate(chart)
        ]
        body = [*body, _stall_band(points), *host] if body else [*host, _stall_band(points)]
    else:
        body.append(_stall_band(points))
    kind = "device" if node.tiles and node.gpus else "tile" if node.tiles else "GPU"
    legend: list[Line] = [[(title, "bold")]]
    if len(node.gpus) + len(node.tiles) > 1:
        legend += [[("⣿", "good"), (f" lowest {kind}", "dim")], [("⡇", "warn"), (" up to the mean", "dim")]]
    elif has_devices:
        legend.append([("⣿", "good"), (f" {kind} busy", "dim")])
    if has_host:
        legend.append([("⣿", "host"), (" busy cores", "dim")])
    note: Line = [(f"last {duration(span * trends.interval)}", "dim")]
    return panel.draw(joined(legend, panel.width - 6), body, height, note)


def _columns(trends: Trends, cells: int) -> tuple[list[Point], int]:
    """Two points to a cell, and how many intervals they span. A wide or young chart widens each point."""
    points = list(trends.points)
    repeat = 1 if 2 * cells <= HISTORY + 30 else 2 * -(-cells // (HISTORY + 30))
    while cells // repeat >= max(LEAST_SPAN, len(points)):
        repeat *= 2
    if repeat > 1 and cells * 2 // (repeat + 2) >= max(LEAST_SPAN, len(points)):
        repeat += 2
    if repeat > 1:
        points = [point for point in points[-(2 * cells // repeat + 1) :] for _ in range(repeat)]
    elif trends.count % 2 and points:  # keep the pairs as they were, so that the chart scrolls whole cells
        points.append(points[-1])
    return ([GAP] * (2 * cells) + points)[-2 * cells :], 2 * cells // repeat


def _axis(top: str, row: int, rows: int, style: str) -> tuple[str, str]:
    label = top if row == 0 else "0" if row == rows - 1 and rows > 2 else ""
    return label.rjust(AXIS - 1)[: AXIS - 1] + " ", style if row == 0 else "dim"


def _device_area(points: Sequence[Point], rows: int) -> list[Line]:
    """Solid up to the lowest device, and hatched from there to the mean."""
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
