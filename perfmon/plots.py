"""Line charts as text. The only module that knows plotext, which it loads on first use."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MARKERS = "o.+x*"


def _figure(width: int, height: int) -> Any:
    import plotext

    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(width, height)
    plotext.theme("clear")
    return plotext


def _lines(figure: Any) -> list[str]:
    return [line.rstrip() for line in _COLOUR.sub("", figure.build()).splitlines()]


def line_chart(
    series: Mapping[str, Sequence[tuple[float, float]]],
    width: int,
    height: int,
    *,
    log: bool = False,
    unjoined: Collection[str] = (),
) -> list[str]:
    """Plot named series of (x, y), told apart by their markers, with a legend as the last line."""
    figure = _figure(width, height - 1)
    legend = []
    for number, (name, points) in enumerate(series.items()):
        shown = [(x, y) for x, y in points if not log or (x > 0 and y > 0)]
        if shown:
            marker = _MARKERS[number % len(_MARKERS)]
            legend.append((marker, name, shown))
    for marker, name, shown in reversed(legend):  # the first series ends up on top
        draw = figure.scatter if name in unjoined else figure.plot
        draw([x for x, _ in shown], [y for _, y in shown], marker=marker)
    if log and legend:
        figure.xscale("log")
        figure.yscale("log")
    return [*_lines(figure), "   ".join(f"{marker} {name}" for marker, name, _ in legend)]


def history_chart(
    values: Sequence[float | None], top: float, width: int, height: int, *, braille: bool = True
) -> list[str]:
    """Plot one figure's history from 0 to `top`. Unknown values leave a gap."""
    figure = _figure(width, height)
    figure.xticks([])
    figure.yticks([0, top / 2, top], [f"{tick:4.0f}" for tick in (0, top / 2, top)])
    figure.xlim(0, max(1, len(values) - 1))
    figure.ylim(0, top)
    if any(value is not None for value in values):
        points = [None if value is None else min(value, top) for value in values]
        figure.plot(list(range(len(points))), points, marker="braille" if braille else "*")
    return _lines(figure)
