"""A chart in pixels. The page's template turns it into inline SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from perfmon.reports.document import Chart, Point
from perfmon.reports.render.axes import Layout, lay_out

WIDTH, HEIGHT = 540, 250
LEFT, RIGHT, TOP, BOTTOM = 54, 522, 12, 206
MOST_DOTS = 24


@dataclass(frozen=True)
class Trace:
    name: str
    guide: bool
    path: str
    dots: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Drawing:
    x_labels: Sequence[tuple[float, str]]
    y_labels: Sequence[tuple[float, str]]
    traces: Sequence[Trace]
    stalls: Sequence[tuple[float, float]] = ()  # the left edge and the width of each


def draw(chart: Chart) -> Drawing | None:
    if (layout := lay_out(chart)) is None:
        return None
    trace = _bars if chart.bars else _line
    return Drawing(
        [(_across(part), label) for part, label in layout.x.labels()],
        [(_up(part), label) for part, label in layout.y.labels()],
        [trace(name, name in chart.guides, points, layout) for name, points in layout.series.items()],
        [_band(start, end, layout) for start, end in chart.stalls],
    )


def _band(start: float, end: float, layout: Layout) -> tuple[float, float]:
    """A stall may have begun before the plot does, and the briefest is a pixel wide."""
    left, right = (min(RIGHT, max(LEFT, _across(layout.x.part(x)))) for x in (start, end))
    return left, max(1.0, round(right - left, 1))


def _across(part: float) -> float:
    return round(LEFT + part * (RIGHT - LEFT), 1)


def _up(part: float) -> float:
    return round(BOTTOM + part * (TOP - BOTTOM), 1)


def _line(name: str, guide: bool, points: Sequence[Point], layout: Layout) -> Trace:
    runs = [
        [(_across(layout.x.part(x)), _up(layout.y.part(y))) for x, y in run if y is not None]
        for gap, run in groupby(points, lambda point: point[1] is None)
        if not gap
    ]
    path = "".join("M" + "L".join(f"{x},{y}" for x, y in run) for run in runs)
    dotted = len(points) <= MOST_DOTS and not guide
    return Trace(name, guide, path, [point for run in runs if dotted or len(run) == 1 for point in run])


def _bars(name: str, guide: bool, points: Sequence[Point], layout: Layout) -> Trace:
    half = 0.4 if len(points) <= 100 else 0.5
    path = "".join(
        f"M{_across(layout.x.part(x - half))},{BOTTOM}V{_up(layout.y.part(y))}"
        f"H{_across(layout.x.part(x + half))}V{BOTTOM}Z"
        for x, y in points
        if y is not None
    )
    return Trace(name, guide, path, ())
