"""The geometry of a chart. The page's template turns it into inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from perfmon.reports.document import Chart, Point
from perfmon.reports.figures import digits, metric

WIDTH, HEIGHT = 540, 250
LEFT, RIGHT, TOP, BOTTOM = 54, 522, 12, 206
MOST_DOTS = 24


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]
    low: float
    high: float
    start: float
    end: float
    log: bool

    def place(self, value: float) -> float:
        scale = math.log10 if self.log else float
        part = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return round(self.start + part * (self.end - self.start), 1)

    def labels(self) -> list[tuple[float, str]]:
        show = metric if self.high >= 10_000 else digits
        return [(self.place(tick), show(tick)) for tick in self.ticks]


@dataclass(frozen=True)
class Trace:
    name: str
    guide: bool
    path: str
    dots: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Drawing:
    x: Axis
    y: Axis
    traces: Sequence[Trace]


def draw(chart: Chart) -> Drawing | None:
    series = {
        name: [(x, y if _fits(x, chart.log_x) and _fits(y, chart.log_y) else None) for x, y in points]
        for name, points in chart.series.items()
    }
    points = [(x, y) for line in series.values() for x, y in line if y is not None]
    if not points:
        return None
    xs, ys = [x for x, _ in points], [y for _, y in points]
    margin = 0.5 if chart.bars else 0
    near_zero = not (chart.log_x or chart.bars) and 0 < min(xs) < max(xs) / 4
    x = _axis(
        0 if near_zero else min(xs) - margin, max(xs) + margin, LEFT, RIGHT, chart.log_x, whole=chart.bars
    )
    y = _axis(min(ys) if chart.log_y else 0, max(*ys, chart.y_top or 0), BOTTOM, TOP, chart.log_y, grow=True)
    trace = _bars if chart.bars else _line
    return Drawing(x, y, [trace(name, name in chart.guides, line, x, y) for name, line in series.items()])


def _fits(value: float | None, log: bool) -> bool:
    return value is not None and math.isfinite(value) and (value > 0 or not log)


def _axis(
    low: float, high: float, start: float, end: float, log: bool, *, grow: bool = False, whole: bool = False
) -> Axis:
    """An axis with round ticks. With `grow`, it goes on to the next tick."""
    if log:
        first, last = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
        ticks = [10.0**power for power in range(first, last + 1, 1 + (last - first) // 8)]
        return Axis(ticks, 10.0**first, 10.0**last, start, end, log)
    high = high if high > low else low + 1
    rough = max((high - low) / 5, 1 if whole else 0)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
    if grow:
        high = math.ceil(high / step - 1e-9) * step
    ticks = [step * count for count in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
    return Axis(ticks, low, high, start, end, log)


def _line(name: str, guide: bool, points: Sequence[Point], x: Axis, y: Axis) -> Trace:
    runs = [
        [(x.place(across), y.place(up)) for across, up in run if up is not None]
        for gap, run in groupby(points, lambda point: point[1] is None)
        if not gap
    ]
    path = "".join("M" + "L".join(f"{across},{up}" for across, up in run) for run in runs)
    dotted = len(points) <= MOST_DOTS and not guide
    return Trace(name, guide, path, [point for run in runs if dotted or len(run) == 1 for point in run])


def _bars(name: str, guide: bool, points: Sequence[Point], x: Axis, y: Axis) -> Trace:
    half = 0.4 if len(points) <= 100 else 0.5
    path = "".join(
        f"M{x.place(across - half)},{BOTTOM}V{y.place(up)}H{x.place(across + half)}V{BOTTOM}Z"
        for across, up in points
        if up is not None
    )
    return Trace(name, guide, path, ())
