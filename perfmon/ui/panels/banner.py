"""The verdict, with its evidence and what to change."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from perfmon.causes import Cause
from perfmon.diagnosis.verdict import job_verdict, verdict_of
from perfmon.model.snapshot import Finding, Verdict, VerdictState
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line, block, flowed, spread, width_of, wrap
from perfmon.ui.palette import state_style
from perfmon.units import duration

BADGE_WIDTH = 10
LEAST_ROWS, MOST_ROWS = 3, 6


class Headline(NamedTuple):
    verdict: Verdict
    findings: Sequence[Finding]  # worst first


def job_headline(frame: Frame) -> Headline:
    nodes, node = frame.snapshot.nodes, frame.node
    if len(nodes) == 1 or node.verdict.state == VerdictState.QUIZ:
        return Headline(node.verdict, node.findings)
    return Headline(*job_verdict(nodes))


class _Parts(NamedTuple):
    headline: Line
    indent: int
    summary: list[Line]  # what the headline had no room for
    evidence: list[Line]
    where: list[Line]
    advice: list[Line]
    others: list[Line]


def _parts(verdict: Verdict, findings: Sequence[Finding], width: int) -> _Parts:
    style = state_style(verdict.state)
    indent = BADGE_WIDTH + 1 if width >= 100 else 2
    room = width - indent - 1
    word = f" {verdict.state.upper()} "
    badge: Line = [(word, f"{style} badge"), (" " * max(1, indent - len(word)), "")]
    first, *rest = wrap(verdict.summary, width - width_of(badge) - 1)
    advice = wrap(findings[0].advice, room - 2) if findings else ()
    where = wrap(findings[0].where_summary or "", room) if findings else ()
    where_style = "accent bold" if findings and findings[0].where else "dim"
    others = _others(findings)
    return _Parts(
        [*badge, (first, "bold")],
        indent,
        [[(words, "bold")] for words in wrap(" ".join(rest), room) if words],
        flowed(([(words, "")] for line in verdict.evidence for words in wrap(line, room)), room, " · "),
        [[(words, where_style)] for words in where if words],
        [[("  " if n else "→ ", f"{style} bold"), (words, "advice")] for n, words in enumerate(advice)],
        [[("also ", "dim"), (others, "")]] if others else [],
    )


def least_height(verdict: Verdict, findings: Sequence[Finding], width: int) -> int:
    """For the whole cause, the whole advice and a line of evidence. The figures do not change it."""
    parts = _parts(verdict, findings, width)
    return max(LEAST_ROWS, min(MOST_ROWS, 2 + len(parts.summary) + len(parts.advice)))


def banner(
    verdict: Verdict,
    findings: Sequence[Finding],
    width: int,
    height: int | None = None,
    *,
    whole_evidence: bool = False,
) -> list[Line]:
    """With no `height`, it takes as many lines as it needs.

    With too few, `whole_evidence` leaves out a piece of evidence that does not fit, in place of cutting it.
    """
    headline, indent, *groups = _parts(verdict, findings, width)
    shown = _ration([len(group) for group in groups], None if height is None else height - 1)
    lines = [headline if shown[0] or not groups[0] else [*headline, (" …", "bold")]]
    for group, count in zip(groups, shown, strict=True):
        lines += [[("▌".ljust(indent), state_style(verdict.state)), *line] for line in group[:count]]
        if not 0 < count < len(group):
            continue
        is_evidence = group is groups[1]
        if is_evidence and whole_evidence:
            lines[-1].append((" …", "dim"))
        else:
            lines[-1] = _run_on(lines[-1], group[count], width, is_list=is_evidence)
    age = _age(findings[0], width) if findings else []
    for number in (0, -1):  # the age goes where it cuts nothing short
        if age and width_of(lines[number]) + width_of(age) < width:
            lines[number], age = spread(lines[number], age, width), []
    return block(lines, width, len(lines) if height is None else height)


def _run_on(line: Line, unshown: Line, width: int, *, is_list: bool) -> Line:
    """`line`, what fits of the next one, and an ellipsis. It cuts between words, so no figure is halved."""
    gap = " · " if is_list else " "
    room = max(1, width - width_of(line) - len(gap))
    more = textwrap.shorten("".join(words for words, _ in unshown), room, placeholder="…").removesuffix("…")
    style = unshown[-1][1]
    return [*line, (gap if more else "", "dim"), (f"{more}…", style)]


def _age(finding: Finding, width: int) -> Line:
    if not finding.duration_seconds:
        return []
    words = f"for {duration(round(finding.duration_seconds))}"
    if finding.lost_seconds and finding.devices and width >= 150:
        words += f" · {duration(finding.lost_seconds)} of device time lost"
    return [(f" {words} ", "dim")]


def _ration(wanted: list[int], rows: int | None) -> list[int]:
    """Share out too few rows. Half of the advice can say the opposite of the whole, so it comes early."""
    if rows is None:
        return wanted
    summary, evidence, where, advice, others = range(5)
    given = [0] * len(wanted)
    first = (advice, summary, advice, where, evidence, summary, advice)
    for group in (*first, evidence, where, others, evidence, evidence):
        if rows > 0 and given[group] < wanted[group]:
            given[group] += 1
            rows -= 1
    return given


def _others(findings: Sequence[Finding]) -> str:
    others = list(findings[1:])
    if findings and findings[0].cause == Cause.STRAGGLER:  # its own cause is already in its summary
        others = [f for f in others if not f.devices or f.devices[0] not in findings[0].devices]
    alike = [finding for finding in others if finding.cause == findings[0].cause]
    parts = [f"{len(alike)} more with the same cause"] if alike else []
    return " · ".join([*parts, *(finding.summary for finding in others if finding not in alike)])


def finding_lines(finding: Finding, width: int, height: int | None = None) -> list[Line]:
    return banner(verdict_of(finding), [finding], width, height)
