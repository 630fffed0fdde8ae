"""The top line and the scrubber."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

from perfmon.feeds.playback import Playback
from perfmon.model.snapshot import NodeView
from perfmon.moments import date_of
from perfmon.ui.lines import Line, fit, joined, spread, width_of
from perfmon.units import stopwatch

TIME_WIDTH = 10  # of the scrubber's figure at each end


def clock(wall: float) -> str:
    return f"{date_of(wall):%H:%M:%S}"


def identity(node: NodeView, name: str, simulated: bool) -> list[Line]:
    parts: list[Line] = [[("perfmon", "accent bold")]]
    if simulated:
        parts.append([("SIMULATED", "warn bold")])
    parts.append([(name[:40], "bold")])
    if job := node.job:
        parts.append([("job ", "dim"), (job.id.partition(".")[0], "")])  # PBS adds its server's name
        if job.elapsed_seconds is not None:
            limit = f" of {stopwatch(job.limit_seconds)}" if job.limit_seconds else ""
            parts.append([(stopwatch(job.elapsed_seconds), ""), (limit, "dim")])
        parts.append([((job.name or "")[:24], "")])
        if job.other_jobs:
            parts.append([(f"+{len(job.other_jobs)} more: j", "dim")])
    return parts


def transport(playback: Playback, interval: float) -> Line:
    if playback.following:
        return [("● live", "good"), (f" {interval:g} s", "dim")]
    loop = " loop" if playback.looping else ""
    if playback.paused:
        return [("‖ paused", "warn bold"), (loop, "dim")]
    if playback.at_end and not playback.live:
        return [("■ end", "warn bold"), (loop, "dim")]
    return [(f"▶ {playback.speed:g}×", "teal bold"), (loop, "dim")]


def header(left: Sequence[Line], right: Sequence[Line], width: int) -> Line:
    tail = joined(right, width * 3 // 5)
    return spread([(" ", ""), *joined(left, width - width_of(tail) - 3)], [*tail, (" ", "")], width)


def scrubber(playback: Playback, width: int, marks: bool) -> Line:
    """The whole run, with its stalls heavy and red, and the part not yet surveyed dotted."""
    first, last = playback.source.span()
    cells = max(1, width - 2 * TIME_WIDTH)
    step = max(last - first, 0.001) / cells
    starts, ends, known = playback.stalls.starts, playback.stalls.ends, playback.surveyed_until
    spans = []
    for cell in range(cells):
        time = first + cell * step
        index = bisect_left(ends, time)
        if marks and index < len(ends) and starts[index] < time + step:
            spans.append(("━", "bad bold"))
        else:
            spans.append(("·", "frame") if known is not None and time > known else ("─", "good-deep"))
    spans[min(cells - 1, max(0, int((playback.position - first) / step)))] = ("◆", "bold")
    track = [(glyph * len(list(run)), style) for (glyph, style), run in groupby(spans)]
    total = stopwatch(last - first)
    if known is not None:
        total = f"read {max(0.0, known - first) / (step * cells):.0%}"
    position = stopwatch(playback.position - first).rjust(TIME_WIDTH - 1)
    return fit([(f"{position} ", "bold"), *track, (f" {total}", "dim")], width)


def scrubber_time(playback: Playback, x: int, width: int) -> float:
    first, last = playback.source.span()
    return first + (last - first) * (x - TIME_WIDTH + 0.5) / max(1, width - 2 * TIME_WIDTH)
