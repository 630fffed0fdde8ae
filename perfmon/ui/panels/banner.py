"""The verdict, with its evidence and what to change."""

from collections.abc import Sequence

from perfmon.diagnosis.verdict import verdict_of
from perfmon.model.snapshot import Finding, Verdict
from perfmon.ui.lines import Line, block, flowed, spread, width_of, wrap
from perfmon.ui.palette import state_style
from perfmon.units import duration

BADGE_WIDTH = 10


def banner(
    verdict: Verdict, findings: Sequence[Finding], width: int, height: int | None = None
) -> list[Line]:
    """With no `height`, it takes as many lines as it needs."""
    style = state_style(verdict.state)
    worst = findings[0] if findings else None
    indent = BADGE_WIDTH + 1 if width >= 100 else 2
    room = width - indent - 1
    age: Line = []
    if worst and worst.duration_seconds:
        lost = (
            f" · {duration(worst.lost_seconds)} of device time lost"
            if worst.lost_seconds and worst.devices and width >= 150
            else ""
        )
        age = [(f" for {duration(round(worst.duration_seconds))}{lost} ", "dim")]
    word = f" {verdict.state.upper()} "
    badge: Line = [(word, f"{style} badge"), (" " * max(1, indent - len(word)), "")]
    first, *rest = wrap(verdict.summary, width - width_of(badge) - 1)
    groups: list[list[Line]] = [
        [[(words, "bold")] for words in wrap(" ".join(rest), room) if words],
        flowed(([(words, "")] for line in verdict.evidence for words in wrap(line, room)), room, " · "),
        [
            [("  " if n else "→ ", f"{style} bold"), (words, "teal bold")]
            for n, words in enumerate(wrap(worst.advice, room - 2))
        ]
        if worst
        else [],
        [[("also ", "dim"), (_others(findings), "")]] if _others(findings) else [],
    ]
    shown = _ration([len(group) for group in groups], None if height is None else height - 1)
    body = [line for group, count in zip(groups, shown, strict=True) for line in group[:count]]
    lines = [[*badge, (first, "bold")], *([("▌".ljust(indent), style), *line] for line in body)]
    for number in (0, -1):  # the age goes where it cuts nothing short
        if age and width_of(lines[number]) + width_of(age) < width:
            lines[number], age = spread(lines[number], age, width), []
    return block(lines, width, len(lines) if height is None else height)


def _ration(wanted: list[int], rows: int | None) -> list[int]:
    """Share out too few rows: the advice first, then the evidence, then the rest of each."""
    if rows is None:
        return wanted
    given = [0] * len(wanted)
    for group in (2, 1, 0, 2, 1, 3, 0, 1, 2, 1):
        if rows > 0 and given[group] < wanted[group]:
            given[group] += 1
            rows -= 1
    return given


def _others(findings: Sequence[Finding]) -> str:
    others = list(findings[1:])
    if findings and findings[0].cause == "straggler":  # its own cause is already in its summary
        others = [f for f in others if not f.devices or f.devices[0] not in findings[0].devices]
    alike = [finding for finding in others if finding.cause == findings[0].cause]
    parts = [f"{len(alike)} more with the same cause"] if alike else []
    return " · ".join([*parts, *(finding.summary for finding in others if finding not in alike)])


def finding_lines(finding: Finding, width: int) -> list[Line]:
    """One finding in full."""
    return banner(verdict_of(finding), [finding], width)
