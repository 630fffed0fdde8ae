"""Line charts as text. The only module that knows plotext, which it loads on first use."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MARKERS = "●·+×■◆"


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
    series: Mapping[str, Sequence[tuple[float, float | None]]],
    x_labels: Sequence[tuple[float, str]],
    y_labels: Sequence[tuple[float, str]],
    width: int,
    height: int,
    *,
    unjoined: Collection[str] = (),
) -> list[str]:
    """Plot named series, with a legend as the last line. Both axes run from 0 to 1; None is a gap."""
    figure = _figure(width, height - 1)
    figure.xlim(0, 1)
    figure.ylim(0, 1)
    figure.xticks([place for place, _ in x_labels], [label for _, label in x_labels])
    figure.yticks([place for place, _ in y_labels], [label for _, label in y_labels])
    markers = dict(zip(series, cycle(_MARKERS)))
    for name in reversed(markers):  # the first series ends up on top
        draw = figure.scatter if name in unjoined else figure.plot
        draw([x for x, _ in series[name]], [y for _, y in series[name]], marker=markers[name])
    return [*_lines(figure), "   ".join(f"{marker} {name}" for name, marker in markers.items())]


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
