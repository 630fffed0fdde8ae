"""Views that are a page of text to scroll, or a list under a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from perfmon._retired.ui.cluster import job_banner
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.glossary import GLOSSARY
from perfmon.ui.lines import Line, Panel, beside, block, window
from perfmon.ui.listing import Kind, Listing, Target, target_of
from perfmon.ui.panels.banner import finding_lines
from perfmon.ui.panels.details import detail_listing
from perfmon.ui.panels.events import episode_target, episodes_in_order, event_listing
from perfmon.ui.panels.pages import fact, stack_listing, topology_listing
from perfmon.ui.panels.ranks import rank_listing
from perfmon.ui.quiz import ANSWERS

DETAIL_ROWS, WIDE_DETAIL_ROWS = 6, 4
HELP = {
    "Keys": (
        ("tab  1-5  0", "next view; one by its number; all nodes. esc goes back"),
        ("e", "the events: every stall so far, and what it cost"),
        ("↑ ↓  enter", "choose a device, process, node or event, and open it"),
        ("space", "pause; sampling and recording go on"),
        ("← →  , .", "back or on 5 s (with shift, 60 s); back or on one interval"),
        ("[ ]  g", "previous or next stall; go to a time"),
        ("home end", "the start; the end or, when live, the present"),
        ("- +  l", "slower or faster; loop"),
        ("/  o  t", "filter the processes; sort them; list each loader worker"),
        ("s", "the Python stack of the chosen process, through py-spy"),
        ("r", "start or stop recording, with the history so far"),
        ("i  j", "hide free devices; switch among your Slurm jobs"),
        ("q", "quit"),
    ),
    **{heading: tuple((term.name, term.meaning) for term in terms) for heading, terms in GLOSSARY.items()},
}


def page(title: Line, body: Sequence[Line], choices: Choices, width: int, height: int) -> Drawn:
    panel = Panel(width, tight=False)
    rows = height - panel.edges
    choices.scroll = max(0, min(choices.scroll, len(body) - rows))
    more: Line = [(f"↑↓ {choices.scroll + rows} of {len(body)} lines", "dim")] if len(body) > rows else []
    return Drawn(panel.draw(title, body[choices.scroll :], height, more))


def help_page(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    two = width >= 170
    room = (width - 4) // 2 if two else width - 4
    sections: list[list[Line]] = [
        [[(heading, "bold")], *(line for name, text in rows for line in fact(name, text, room, "accent")), []]
        for heading, rows in HELP.items()
    ]
    body = [line for section in sections for line in section]
    if two:
        halves = [[line for section in half for line in section] for half in (sections[:3], sections[3:])]
        body = beside(*(block(half, room, max(map(len, halves))) for half in halves))
    return page([("Help", "bold")], body, choices, width, height)


def _page_of(listing: Listing, choices: Choices, width: int, height: int) -> Drawn:
    return page(listing.title, [row.draw() for row in listing.rows], choices, width, height)


def topology_page(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    return _page_of(topology_listing(frame, width - 4), choices, width, height)


def stack_page(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    pid = choices.target[1] if choices.target else ""
    return _page_of(stack_listing(pid, choices.stack, width - 4), choices, width, height)


def detail(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    target = target_of(choices.target) or Target(Kind.PROCESS, "")
    listing = detail_listing(frame, target, width - 4, height - 2, braille=not choices.ascii_only)
    return _page_of(listing, choices, width, height)


def events(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    episodes = episodes_in_order(frame)
    keys: list[object] = [("episode", e.start, e.node, e.label, e.cause) for e in episodes]
    position = keys.index(choices.chosen) if choices.chosen in keys else 0
    chosen = episode_target(episodes[position]) if choices.chosen in keys else None
    panel = Panel(width, tight=height < 30)
    detail_rows = WIDE_DETAIL_ROWS if width >= 150 else DETAIL_ROWS
    top = []
    if episodes and height > 2 * detail_rows:
        top = finding_lines(episodes[position].finding, width, detail_rows)
    return Drawn(
        top + _framed(event_listing(frame, panel.inner, chosen), panel, height - len(top), chosen), keys
    )


def ranks_view(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    top, panel = job_banner(frame, width, height), Panel(width, height < 30)
    chosen = Target(*choices.chosen) if isinstance(choices.chosen, tuple) else None
    listing = rank_listing(frame, panel.inner, height - len(top) - panel.edges, chosen)
    return Drawn(top + _framed(listing, panel, height - len(top), chosen), list(listing.targets))


def _framed(listing: Listing, panel: Panel, height: int, chosen: Target | None) -> list[Line]:
    """Its note already says how many rows there are."""
    room = height - panel.edges - len(listing.heading)
    shown = window(len(listing.rows), listing.row_of(chosen) or 0, room)
    return replace(listing, rows=listing.rows[shown.start : shown.stop]).framed(panel, height)


def question(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    keys: list[object] = [("answer", cause) for cause in ANSWERS]
    panel = Panel(width, tight=False)
    position = keys.index(choices.chosen) if choices.chosen in keys else 0
    rows: list[Line] = [
        [
            (f" {cause:19}", "chosen" if choices.chosen == ("answer", cause) else "bold"),
            (f" {meaning}", "dim"),
        ]
        for cause, meaning in ANSWERS.items()
    ]
    body = [rows[number] for number in window(len(rows), position, height - panel.edges)]
    return Drawn(panel.draw([("What limits this run?", "accent bold")], body, height), keys)
