"""Hides the verdict until the learner has picked a cause, and marks the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as changed

from msgspec.structs import replace

from perfmon.causes import Cause
from perfmon.diagnosis.claims import severity
from perfmon.lessons.score import Mark, Score
from perfmon.model.snapshot import DeviceState, Finding, NodeView, Verdict, VerdictState
from perfmon.monitor import Trends
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line, wrap
from perfmon.ui.panels.banner import finding_lines
from perfmon.ui.quiz_reasons import why_not

ANSWERS: dict[str, str] = {VerdictState.HEALTHY: "nothing is wrong", **{cause: cause.quiz for cause in Cause}}
_QUESTION = Verdict(
    state=VerdictState.QUIZ,
    summary="What limits this run, if anything?",
    evidence=("Look at the processes (key 2) and the profile (6) too", "press a to answer"),
)
_UNDECIDED = (VerdictState.STARTING, VerdictState.WARNING, VerdictState.UNKNOWN)
_NEUTRAL = (DeviceState.FREE, DeviceState.UNKNOWN, DeviceState.OTHER)


def _disguised(node: NodeView, question: Verdict) -> NodeView:
    return replace(
        node,
        verdict=question,
        findings=(),
        gpus=tuple(
            gpu if gpu.state in _NEUTRAL else replace(gpu, state=DeviceState.HELD) for gpu in node.gpus
        ),
        tiles=tuple(
            tile if tile.state in _NEUTRAL else replace(tile, state=DeviceState.HELD) for tile in node.tiles
        ),
    )


def _without_causes(trends: Trends) -> Trends:
    return changed(trends, points=[point._replace(cause=None) for point in trends.points])


def _question(score: Score | None) -> Verdict:
    if not score or score.questions == 1:
        return _QUESTION
    return replace(_QUESTION, summary=f"{len(score.marks) + 1} of {score.questions}: {_QUESTION.summary}")


def without_verdict(frame: Frame, score: Score | None = None) -> Frame:
    question = _question(score)
    nodes = tuple(_disguised(node, question) for node in frame.snapshot.nodes)
    return changed(
        frame,
        snapshot=replace(frame.snapshot, nodes=nodes),
        node=_disguised(frame.node, question),
        trends=_without_causes(frame.trends),
        trends_of=lambda name: _without_causes(frame.trends_of(name)),
        episodes=(),
    )


def _mark(picked: str, findings: Sequence[Finding]) -> Mark:
    causes: list[str] = [finding.cause for finding in findings] or [VerdictState.HEALTHY]
    if picked == causes[0]:
        return Mark.RIGHT
    return Mark.PARTLY if picked in causes else Mark.WRONG


def answer_lines(picked: str, findings: Sequence[Finding], healthy: Verdict, width: int) -> list[Line]:
    cause = findings[0].cause if findings else VerdictState.HEALTHY
    earned = _mark(picked, findings)
    if earned is Mark.RIGHT:
        mark: Line = [(" RIGHT ", "good badge"), (f" It is {cause}.", "bold")]
    elif earned is Mark.PARTLY:
        mark = [
            (" PARTLY ", "warn badge"),
            (f" {picked} holds too, but the first thing to see is {cause}.", "bold"),
        ]
    else:
        mark = [(" NO ", "bad badge"), (f" You picked {picked}. It is {cause}.", "bold")]
    if findings:
        return [mark, [], *finding_lines(findings[0], width)]
    return [
        mark,
        [],
        *([(row, "")] for line in (healthy.summary, *healthy.evidence) for row in wrap(line, width)),
    ]


@dataclass(frozen=True)
class Answer:
    picked: str
    frame: Frame  # the moment that it is about, with its verdict
    findings: Sequence[Finding]  # the right ones; none in a healthy run

    @property
    def mark(self) -> Mark:
        return _mark(self.picked, self.findings)


def _standing(frame: Frame) -> list[Finding]:
    return [finding for node in frame.snapshot.nodes for finding in node.findings]


def is_too_early(frame: Frame) -> bool:
    """Whether the screen does not yet show enough to be judged on."""
    return not _standing(frame) and all(node.verdict.state in _UNDECIDED for node in frame.snapshot.nodes)


def judge(picked: str, frame: Frame) -> Answer:
    """By that moment alone. But whoever names a stall that has begun, before perfmon does, is right too."""
    findings = _standing(frame)
    if not any(finding.cause == picked for finding in findings):
        begun = [episode for episode in frame.episodes if episode.start <= frame.time <= episode.end]
        findings += [episode.finding for episode in begun if episode.cause == picked]
    findings.sort(key=lambda finding: (finding.cause == Cause.HOST_STALL, severity(finding)))
    return Answer(picked, frame, findings)


def answer_page(answer: Answer, score: Score, width: int) -> list[Line]:
    node = answer.frame.node
    lines = answer_lines(answer.picked, answer.findings, node.verdict, width)
    if answer.mark is Mark.WRONG:
        lines += [[], [(f"Why not {answer.picked}?", "bold")]]
        lines += [[(row, "")] for words in why_not(answer.picked, node) for row in wrap(words, width)]
    keys = "esc shows the screen again · " + ("n goes to the next question" if score.has_more else "q quits")
    total = "Score so far" if score.has_more else "Final score"
    return [*lines, [], [(f"{total}: {score.in_words()}", "accent bold")], [(keys, "dim")]]
