"""Hides the verdict until the learner has picked a cause."""

from collections.abc import Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from perfmon.causes import Cause
from perfmon.diagnosis.episodes import Episode
from perfmon.model.snapshot import DeviceState, Finding, NodeView, Verdict, VerdictState
from perfmon.monitor import Trends
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line, wrap
from perfmon.ui.panels.banner import finding_lines

ANSWERS: dict[str, str] = {VerdictState.HEALTHY: "nothing is wrong", **{cause: cause.quiz for cause in Cause}}
_QUESTION = Verdict(
    state=VerdictState.QUIZ,
    summary="What limits this run, if anything?",
    evidence=("Watch a while, and look at the processes too (key 2)", "then press a to answer"),
)
_NEUTRAL = (DeviceState.FREE, DeviceState.UNKNOWN, DeviceState.OTHER)


def _disguised(node: NodeView) -> NodeView:
    return replace(
        node,
        verdict=_QUESTION,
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


def without_verdict(frame: Frame) -> Frame:
    return changed(
        frame,
        snapshot=replace(frame.snapshot, nodes=tuple(map(_disguised, frame.snapshot.nodes))),
        node=_disguised(frame.node),
        trends=_without_causes(frame.trends),
        trends_of=lambda name: _without_causes(frame.trends_of(name)),
        episodes=(),
    )


def right_answers(frame: Frame, episodes: Sequence[Episode]) -> list[Finding]:
    """What stands now or, at a calm or still unexplained moment, what cost the run the most."""
    standing = [f for node in frame.snapshot.nodes for f in node.findings if f.cause != Cause.HOST_STALL]
    if standing or not episodes:
        return standing
    worst = max(episodes, key=lambda episode: (episode.cause == Cause.STRAGGLER, episode.lost_seconds))
    return [worst.finding]


def answer_lines(picked: str, findings: Sequence[Finding], healthy: Verdict, width: int) -> list[Line]:
    cause = findings[0].cause if findings else VerdictState.HEALTHY
    if picked == cause:
        mark: Line = [(" RIGHT ", "good badge"), (f" It is {cause}.", "bold")]
    elif any(picked == finding.cause for finding in findings):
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
