"""What the rows of GPUs and of tiles have in common."""

from collections.abc import Sequence
from itertools import groupby

from perfmon.model.snapshot import DeviceState
from perfmon.ui.charts import level, sparkline
from perfmon.ui.lines import Line, Span
from perfmon.ui.palette import state_style

BUSY_PERCENT = 85  # a reading this high is not part of a stall, even on a device that has one
DIPPED = "dipped"


def state_cell(state: str, percent: float | None) -> Span:
    """A stall outlasts its dips, and "96% stalled" would read as a mistake."""
    if state == DeviceState.STALLED and (percent or 0) >= BUSY_PERCENT:
        return DIPPED, "warn bold"
    return state, f"{state_style(state)} bold"


def history_cell(percents: Sequence[int | None], width: int, state: str) -> Line:
    """A troubled device's low readings are red, and its healthy ones stay green."""
    if state_style(state) != "bad":
        return [(sparkline(percents, width), "good-deep")]
    shown = percents[-width:]
    line: Line = [(" " * (width - len(shown)), "")]
    for is_low, run in groupby(shown, key=lambda percent: (percent or 0) < BUSY_PERCENT):
        line.append(("".join(map(level, run)), "bad" if is_low else "good-deep"))
    return line
