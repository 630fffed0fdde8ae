"""Every episode, newest first, with the chosen one in full."""

from collections.abc import Sequence

from perfmon import units
from perfmon.causes import WARNINGS
from perfmon.diagnosis.claims import severity
from perfmon.diagnosis.episodes import Episode
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel, window
from perfmon.ui.panels.banner import finding_lines
from perfmon.ui.panels.edges import clock
from perfmon.ui.table import Column, Table

DETAIL_ROWS, WIDE_DETAIL_ROWS = 6, 4


def _key(episode: Episode) -> object:
    return "episode", episode.start, episode.node, episode.label, episode.cause


def _pattern(episode: Episode) -> str:
    return f"{episode.dips} dips, every {units.duration(episode.period)}" if episode.period else ""


def events(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    episodes: Sequence[Episode] = sorted(frame.episodes, key=lambda e: (-e.start, severity(e.finding)[0]))
    keys = [_key(episode) for episode in episodes]
    position = keys.index(choices.chosen) if choices.chosen in keys else 0
    panel = Panel(width, tight=height < 30)
    detail_rows = WIDE_DETAIL_ROWS if width >= 150 else DETAIL_ROWS
    detail_rows = detail_rows if episodes and height > 2 * detail_rows else 0
    several = len(frame.snapshot.nodes) > 1
    columns = [
        Column("start", "start", 8),
        Column("length", "length", 7, right=True, spare=1),
        Column("now", "", 3, spare=3),
        *([Column("node", "node", 10, spare=1)] if several else []),
        Column("devices", "devices", 12, grow=14),
        Column("cause", "cause", 18),
        Column("lost", "lost", 7, right=True),
        Column("pattern", "", 19, spare=2, grow=4),
        Column("summary", "", 30, spare=4, grow=120),
    ]
    table = Table(columns, panel.inner)
    body = [table.header()]
    for number in window(len(episodes), position, height - detail_rows - panel.edges - 1):
        episode = episodes[number]
        cells = {
            "start": (clock(episode.start + frame.wall - frame.time), ""),
            "length": (units.duration(episode.end - episode.start), ""),
            "now": ("now" if episode.start <= frame.time <= episode.end + 2 else "", "accent bold"),
            "node": (episode.node, ""),
            "devices": (episode.label, ""),
            "cause": (episode.cause, "warn bold" if episode.cause in WARNINGS else "bad bold"),
            "lost": (units.duration(episode.lost_seconds if episode.lost else None), "bold"),
            "pattern": (_pattern(episode), ""),
            "summary": (episode.finding.summary, "dim"),
        }
        body.append(table.row(cells, "chosen" if keys[number] == choices.chosen else None))
    if not episodes:
        body.append([("Nothing has gone wrong so far.", "good")])
    note: Line = [(f"{len(episodes)} in all · lost time is summed over devices", "dim")] if episodes else []
    lines = panel.draw([("Events", "bold")], body, height - detail_rows, note)
    if detail_rows:
        lines = finding_lines(episodes[position].finding, width, detail_rows) + lines
    return Drawn(lines, keys)
