"""Where a chart's points and ticks lie, as parts of its width and height. Text and SVG both draw this."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from perfmon.reports.document import Chart, Point
from perfmon.reports.figures import digits, known, metric


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]
    low: float
    high: float
    log: bool

    def part(self, value: float) -> float:
        """0 at the low end and 1 at the high one."""
        scale = math.log10 if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def labels(self) -> list[tuple[float, str]]:
        show = metric if self.high >= 10_000 else digits
        return [(self.part(tick), show(tick)) for tick in self.ticks]


@dataclass(frozen=True)
class Layout:
    x: Axis
    y: Axis
    series: Mapping[str, Sequence[Point]]  # a point that the axes cannot hold is a gap


def lay_out(chart: Chart) -> Layout | None:
    """None if there is nothing to draw."""
    series = {
        name: [(x, y if _fits(x, chart.log_x) and _fits(y, chart.log_y) else None) for x, y in points]
        for name, points in chart.series.items()
    }
    series = {name: points for name, points in series.items() if known(y for _, y in points)}
    if not series:
        return None
    xs, ys = zip(*((x, y) for points in series.values() for x, y in points if y is not None), strict=True)
    if chart.log_x:
        x = _log_axis(min(xs), max(xs))
    elif chart.bars:
        x = _linear_axis(min(xs) - 0.5, max(xs) + 0.5, least_step=1)
    else:
        x = _linear_axis(0 if min(xs) < max(xs) / 4 else min(xs), max(xs))
    top = max(*ys, chart.y_top or 0)
    return Layout(x, _log_axis(min(ys), top) if chart.log_y else _linear_axis(0, top, grow=True), series)


def _fits(value: float | None, log: bool) -> bool:
    return value is not None and math.isfinite(value) and (value > 0 or not log)


def _log_axis(low: float, high: float) -> Axis:
    first, last = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
    ticks = [10.0**power for power in range(first, last + 1, 1 + (last - first) // 8)]
    return Axis(ticks, 10.0**first, 10.0**last, log=True)


def _linear_axis(low: float, high: float, *, least_step: float = 0, grow: bool = False) -> Axis:
    """With round ticks. With `grow`, it goes on to the next tick."""
    high = high if high > low else low + 1
    rough = max((high - low) / 5, least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
    if grow:
        high = math.ceil(high / step - 1e-9) * step
    ticks = [step * count for count in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
    return Axis(ticks, low, high, log=False)
