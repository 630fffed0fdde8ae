"""Puts a whole screenful together: the top line, the current view and the bottom lines."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from perfmon import units
from perfmon._retired.ui import cluster, dashboard, keys, pages
from perfmon.ui import quiz
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, block, fit, wrap
from perfmon.ui.panels import edges

if TYPE_CHECKING:
    from perfmon._retired.ui.controls import Controls

VIEWS: dict[str, Callable[[Frame, Choices, int, int], Drawn]] = {
    "nodes": cluster.overview,
    "dashboard": dashboard.dashboard,
    "processes": dashboard.process_list,
    "events": pages.events,
    "ranks": pages.ranks_view,
    "topology": pages.topology_page,
    "detail": pages.detail,
    "stack": pages.stack_page,
    "help": pages.help_page,
    "question": pages.question,
}
ARROW_HINTS = {
    "nodes": ("↑↓ enter", "open"),
    "events": ("↑↓ enter", "go there"),
    **dict.fromkeys(("dashboard", "processes", "ranks"), ("↑↓ enter", "detail")),
}
CAPTION_ROWS = 2
LEAST_WIDTH = 12


def draw(controls: "Controls", width: int, height: int) -> Drawn:
    frame, choices = controls.frame, controls.choices
    if not frame or width < LEAST_WIDTH:
        return Drawn(
            block([[(" perfmon ", "accent bold"), (" taking the first readings…", "dim")]], width, height)
        )
    bottom = _bottom(controls, frame, width, height)
    rows = max(0, height - 1 - len(bottom))
    if choices.view == "answer" and controls.answer:
        body = quiz.answer_lines(*controls.answer, frame.node.verdict, width - 4)
        view = pages.page([("The answer", "accent bold")], body, choices, width, rows)
    else:
        view = VIEWS[choices.view](frame, choices, width, rows)
    blank: Line = [(" " * width, "")]
    middle = view.lines[:rows] + [blank] * (rows - len(view.lines))
    return Drawn([_top(controls, frame, width), *middle, *bottom][:height], view.keys)


def _top(controls: "Controls", frame: Frame, width: int) -> Line:
    nodes = frame.snapshot.nodes
    name = (
        f"{len(nodes)} nodes"
        if len(nodes) > 1 and controls.choices.view in ("nodes", "events", "ranks")
        else frame.node.name
    )
    simulated = bool(controls.captions.simulated) or any(node.simulated for node in nodes)
    left = edges.identity(frame.node, name, simulated)
    if controls.captions.simulated:
        left.append([(f"simulated: {controls.captions.simulated}", "dim")])
    right = [edges.transport(controls.playback, frame.trends.interval), [(edges.clock(frame.wall), "")]]
    recorder = controls.recorder
    if recorder and recorder.path:
        right.insert(0, [("● rec ", "bad bold"), (units.size(recorder.size_bytes), "dim")])
    return edges.header(left, right, width)


def _bottom(controls: "Controls", frame: Frame, width: int, height: int) -> list[Line]:
    playback, lines = controls.playback, []
    if controls.captions.timed and not controls.quizzing and height >= 16:
        caption = controls.captions.at(playback.position - playback.source.span()[0]) or ""
        rows = CAPTION_ROWS if width < 170 else 1
        lines += block([[("▌ ", "accent"), (row, "bold")] for row in wrap(caption, width - 3)], width, rows)
    if not playback.following and height >= 8:
        lines.append(edges.scrubber(playback, width, marks=not controls.quizzing))
    if controls.prompt:
        label, typed = controls.prompt
        return [*lines, fit([(f" {label} ", "accent bold"), (typed, ""), (" ", "chosen")], width)]
    if news := controls.news():
        return [*lines, fit([(f" {news}", "warn bold")], width)]
    return [*lines, keys.key_line(_hints(controls), controls.tabs, controls.choices.view, width)]


def _hints(controls: "Controls") -> list[tuple[str, str]]:
    view, playback = controls.choices.view, controls.playback
    hints = [("q", "quit"), ("?", "help")]
    if view == "question":
        return [*hints, ("↑↓", "choose"), ("enter", "answer"), ("esc", "look again")]
    if controls.quizzing:
        hints.append(("a", "answer"))
    hints.append(("tab", "view") if view in controls.tabs else ("esc", "back"))
    hints.append(("space", "play" if playback.paused or (playback.at_end and not playback.live) else "pause"))
    if playback.following:
        hints.append(("←", "rewind"))
    else:
        hints += [*[("end", "live")] * playback.live, ("←→", "seek"), ("[ ]", "stalls"), ("- +", "speed")]
    hints.append(ARROW_HINTS.get(view, ("↑↓", "scroll")))
    if view in ("dashboard", "processes"):
        hints += [("/", "filter"), ("o", "sort"), ("t", "workers")]
    return hints + [("s", "stack")] * bool(controls.stack) + [("r", "record")] * bool(controls.recorder)
