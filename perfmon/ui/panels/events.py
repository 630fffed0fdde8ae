"""Every episode, newest first."""

from collections.abc import Sequence
from functools import partial

from perfmon import units
from perfmon.diagnosis.claims import severity
from perfmon.diagnosis.episodes import Episode
from perfmon.diagnosis.verdict import verdict_of
from perfmon.model.snapshot import VerdictState
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line
from perfmon.ui.listing import Kind, Listing, Row, SortKey, Target, sorted_by
from perfmon.ui.palette import state_style
from perfmon.ui.panels.edges import clock
from perfmon.ui.table import Cell, Column, Table

NOW_SECONDS = 2  # an episode's end trails the playhead by up to a reading or two
SORTS: dict[str, SortKey[Episode]] = {
    "start": lambda episode: episode.start,
    "length": lambda episode: episode.start - episode.end,
    "node": lambda episode: episode.node,
    "devices": lambda episode: episode.label,
    "cause": lambda episode: episode.cause,
    "lost": lambda episode: -episode.lost_seconds,
}
_COLUMNS = (
    Column("start", "start", 8),
    Column("length", "length", 7, right=True, spare=1),
    Column("now", "", 3, spare=3),
    Column("node", "node", 10, spare=1),
    Column("devices", "devices", 12, grow=14),
    Column("cause", "cause", 18),
    Column("lost", "lost", 7, right=True),
    Column("pattern", "", 19, spare=2, grow=4),
    Column("summary", "", 30, spare=4, grow=120),
)


def episode_target(episode: Episode) -> Target:
    return Target(Kind.EPISODE, f"{episode.start} {episode.label} {episode.cause}", episode.node)


def episodes_in_order(frame: Frame, sort: str | None = None) -> Sequence[Episode]:
    newest_first = sorted(frame.episodes, key=lambda each: (-each.start, severity(each.finding).severity))
    return sorted_by(newest_first, SORTS, sort)


def _cells(episode: Episode, frame: Frame) -> dict[str, Cell]:
    is_now = episode.start <= frame.time <= episode.end + NOW_SECONDS
    return {
        "start": clock(episode.start + frame.wall - frame.time),
        "length": units.duration(episode.end - episode.start),
        "now": ("now" if is_now else "", "accent bold"),
        "node": episode.node,
        "devices": episode.label,
        "cause": (episode.cause, f"{state_style(verdict_of(episode.finding).state)} bold"),
        "lost": (units.duration(episode.lost_seconds if episode.lost else None), "bold"),
        "pattern": f"{episode.dips} dips, every {units.duration(episode.period)}" if episode.period else "",
        "summary": (episode.finding.summary, "dim"),
    }


def _why_empty(frame: Frame) -> Line:
    if frame.node.verdict.state == VerdictState.QUIZ:
        return [("The events are hidden until you have answered: press a.", "accent")]
    if any(node.findings for node in frame.snapshot.nodes):
        return [("The recording is still being read.", "dim")]
    return [("Nothing has gone wrong so far.", "good")]


def event_listing(frame: Frame, width: int, chosen: Target | None, sort: str | None = None) -> Listing:
    several = len(frame.snapshot.nodes) > 1
    table = Table([column for column in _COLUMNS if several or column.key != "node"], width)
    title: Line = [("Events", "bold")]
    if not frame.episodes:
        return Listing(title, [], [table.header(), _why_empty(frame)])

    def draw(episode: Episode, target: Target) -> Line:
        return table.row(_cells(episode, frame), "chosen" if target == chosen else None)

    rows = []
    for episode in episodes_in_order(frame, sort):
        target = episode_target(episode)
        rows.append(Row(partial(draw, episode, target), (target,)))
    note: Line = [(f"{len(rows)} in all · lost time is summed over devices", "dim")]
    return Listing(title, rows, [table.header(sort)], note, table)
