"""The views of the main screen. Each lays out some panels, hands them the frame, and keeps the chosen row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Container
from textual.geometry import Size

from perfmon.diagnosis.episodes import Episode
from perfmon.diagnosis.verdict import verdict_of
from perfmon.model.profile import recent_profiles
from perfmon.model.rank_stacks import merge
from perfmon.ui import quiz
from perfmon.ui.frame import Frame
from perfmon.ui.layout import Part, RowBudget, share_preview_rows, share_rows
from perfmon.ui.listing import Kind, Listing, Target, plain_rows
from perfmon.ui.panels.banner import Headline, job_headline
from perfmon.ui.panels.details import detail_listing
from perfmon.ui.panels.events import episode_target
from perfmon.ui.panels.nodes import worst_first
from perfmon.ui.panels.pages import stack_listing, topology_listing
from perfmon.ui.panels.profile import profile_listing, rank_stacks_listing
from perfmon.ui.printout import ticket
from perfmon.ui.session import Session
from perfmon.ui.widgets.lines import LineWidget, ListPanel
from perfmon.ui.widgets.panels import (
    EventPanel,
    GpuPanel,
    HostPanel,
    NodePanel,
    PagePanel,
    ProcessPanel,
    RankPanel,
    TilePanel,
    TimelinePanel,
)

# From these sizes on, the stylesheet puts the host beside the processes, and boxes each panel.
WIDE, TALL = 130, 34


class View(Container):
    BLANK = True
    NAME: ClassVar[str]
    SHOWS_VERDICT = True
    ABOUT_JOB = False  # it shows all nodes, and not one
    PROBES_LOADERS = False  # while it is shown, the workers are probed even though nothing stalls
    SAMPLES_RANKS = False  # while it is shown, every node's ranks are listed and their time in MPI sampled
    PROFILES = False  # while it is shown, the trainers' stacks are sampled
    DUMPS_STACKS = False  # while it is shown, every rank's stack is read

    def __init__(self, session: Session) -> None:
        super().__init__(id=self.NAME)
        self.session = session
        self.frame: Frame | None = None
        self.chosen: Target | None = None
        self.lists = self.make_lists()

    def make_lists(self) -> Sequence[ListPanel]:
        """The panels that ↑ and ↓ go through, from the top."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from self.lists

    def headline(self, frame: Frame) -> Headline:
        """The verdict that stands above it."""
        return job_headline(frame) if self.ABOUT_JOB else Headline(frame.node.verdict, frame.node.findings)

    def ticket(self, frame: Frame) -> str:
        """Its verdict as plain text."""
        nodes = frame.snapshot.nodes if self.ABOUT_JOB else [frame.node]
        return ticket(self.headline(frame), nodes, frame.wall, simulated=self.session.is_simulated(frame))

    def show(self, frame: Frame) -> None:
        self.frame = frame
        for panel in self.lists:
            panel.chosen, panel.frame = self.chosen, frame

    @property
    def targets(self) -> list[Target]:
        return [target for panel in self.lists if panel.display for target in panel.listing.targets]

    @property
    def highlighted(self) -> Target | None:
        """What Enter opens: the chosen row, or else the first."""
        targets = self.targets
        return self.chosen if self.chosen in targets else next(iter(targets), None)

    def move(self, rows: int) -> None:
        targets = self.targets
        if not targets:
            self.lists[-1].scroll_to(y=self.lists[-1].scroll_y + rows, animate=False)
            return
        position = targets.index(self.chosen) + rows if self.chosen in targets else 0
        self.chosen = targets[max(0, min(len(targets) - 1, position))]
        for panel in self.lists:
            panel.chosen = self.chosen
            panel.scroll_to_chosen()

    def reset(self) -> None:
        self.chosen = None
        for panel in self.lists:
            panel.scroll_to(y=0, animate=False)


class SharedRowsView(View):
    """A view whose panels' heights depend on what they have to show."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._room = Size(80, 24)
        self._sizes: dict[LineWidget, Size] = {}

    def on_resize(self) -> None:
        self._room = self.size
        if self.frame:
            self.show(self.frame)

    @property
    def border(self) -> Size:
        """What a panel's border and padding take, as in the stylesheet."""
        return Size(4, 2) if self.app.size.height >= TALL else Size(2, 1)

    def place(self, panel: LineWidget, width: int, height: int) -> None:
        """The panel learns its room now, ahead of the layout, and so is not first painted for the old one."""
        if self._sizes.get(panel) == Size(width, height):
            return
        self._sizes[panel] = Size(width, height)
        panel.display = height > 0
        panel.styles.width, panel.styles.height = width, height
        if height:
            panel.set_room(Size(width, height) - self.border)


class DashboardView(SharedRowsView):
    NAME = "dashboard"

    def make_lists(self) -> Sequence[ListPanel]:
        self._timeline, self._host = TimelinePanel(), HostPanel()
        self._gpus, self._tiles, self._processes = GpuPanel(), TilePanel(), ProcessPanel(self.session.choices)
        self._most_processes = 0  # ever listed, so that the panels hold still as processes come and go
        return self._gpus, self._tiles, self._processes

    def compose(self) -> ComposeResult:
        yield from (self._timeline, self._gpus, self._tiles)
        yield Container(self._host, self._processes, id="host-and-processes")

    @property
    def lists_processes(self) -> bool:
        return self._processes.display

    def show(self, frame: Frame) -> None:
        super().show(frame)
        self._timeline.frame = self._host.frame = frame
        self._most_processes = max(self._most_processes, len(self._processes.listing.rows))
        width, height = self._room
        is_wide = width >= WIDE
        host_width = min(76, max(46, width // 3)) if is_wide else width
        budget = RowBudget(height, self.border.height, host_beside_processes=is_wide)
        margin = self.border.width
        share_rows(budget, frame.node, width - margin, host_width - margin, self._most_processes + 1)
        heights = {part: budget.height_of(part) for part in Part}
        if is_wide and heights[Part.HOST] and heights[Part.PROCESSES]:
            heights[Part.HOST] = heights[Part.PROCESSES] = max(heights[Part.HOST], heights[Part.PROCESSES])
        if not heights[Part.PROCESSES]:
            host_width = width
        processes_width = width - host_width if is_wide and heights[Part.HOST] else width
        self.place(self._timeline, width, heights[Part.TIMELINE])
        self.place(self._gpus, width, heights[Part.GPUS])
        self.place(self._tiles, width, heights[Part.TILES])
        self.place(self._host, host_width, heights[Part.HOST])
        self.place(self._processes, processes_width, heights[Part.PROCESSES])


class NodesView(SharedRowsView):
    """Rows that the list does not need go to the chosen node, or else the worst."""

    NAME = "nodes"
    ABOUT_JOB = True

    def make_lists(self) -> Sequence[ListPanel]:
        self._timeline, self._gpus, self._tiles = TimelinePanel(names_node=True), GpuPanel(), TilePanel()
        return [NodePanel()]

    def compose(self) -> ComposeResult:
        yield from (*self.lists, self._timeline, self._gpus, self._tiles)

    def show(self, frame: Frame) -> None:
        super().show(frame)
        nodes = frame.snapshot.nodes
        chosen = [node for node in nodes if self.chosen == Target(Kind.NODE, node.name)]
        list_height = self.border.height + 1 + len(nodes)
        has_room = list_height < self._room.height
        node = min(chosen or nodes, key=worst_first) if has_room else frame.node
        budget = RowBudget(self._room.height - list_height, self.border.height)
        share_preview_rows(budget, node, self._room.width - self.border.width)
        preview = replace(frame, node=node, trends=frame.trends_of(node.name))
        panels = {Part.TIMELINE: self._timeline, Part.GPUS: self._gpus, Part.TILES: self._tiles}
        for part, panel in panels.items():
            self.place(panel, self._room.width, budget.height_of(part))
            if panel.display:
                panel.frame = preview


class ProcessesView(View):
    NAME = "processes"
    PROBES_LOADERS = True

    def make_lists(self) -> Sequence[ListPanel]:
        return [ProcessPanel(self.session.choices)]


class EventsView(View):
    """The chosen episode takes the verdict's place."""

    NAME = "events"
    ABOUT_JOB = True

    def make_lists(self) -> Sequence[ListPanel]:
        return [EventPanel()]

    def episode(self, frame: Frame) -> Episode | None:
        target = self.highlighted
        return next((episode for episode in frame.episodes if episode_target(episode) == target), None)

    def headline(self, frame: Frame) -> Headline:
        episode = self.episode(frame)
        if episode:
            return Headline(verdict_of(episode.finding), [episode.finding])
        return super().headline(frame)

    def ticket(self, frame: Frame) -> str:
        episode = self.episode(frame)
        if not episode:
            return super().ticket(frame)
        nodes = [node for node in frame.snapshot.nodes if node.name == episode.node]
        end = episode.end + frame.wall - frame.time
        return ticket(self.headline(frame), nodes, end, simulated=self.session.is_simulated(frame))


class RanksView(View):
    NAME = "ranks"
    ABOUT_JOB = True
    PROBES_LOADERS = True
    SAMPLES_RANKS = True
    DUMPS_STACKS = True

    def make_lists(self) -> Sequence[ListPanel]:
        return [RankPanel()]


class PageView(View):
    """One page of text to scroll, with no verdict above it."""

    SHOWS_VERDICT = False

    def make_lists(self) -> Sequence[ListPanel]:
        return [PagePanel(self.write)]

    def write(self, frame: Frame, room: Size) -> Listing:
        raise NotImplementedError


class TopologyView(PageView):
    NAME = "topology"

    def write(self, frame: Frame, room: Size) -> Listing:
        return topology_listing(frame, room.width)


class DetailView(PageView):
    NAME = "detail"
    PROBES_LOADERS = True
    subject = Target(Kind.PROCESS, "")

    def write(self, frame: Frame, room: Size) -> Listing:
        return detail_listing(frame, self.subject, *room, braille=not self.session.choices.ascii_only)


class StackView(PageView):
    NAME = "stack"
    subject = Target(Kind.PROCESS, "")
    stack = ""

    def write(self, frame: Frame, room: Size) -> Listing:
        return stack_listing(self.subject.name, self.stack, room.width)


class ProfileView(PageView):
    """The trainer that the verdict blames is first."""

    NAME = "profile"
    SHOWS_VERDICT = True
    PROBES_LOADERS = True
    PROFILES = True

    def write(self, frame: Frame, room: Size) -> Listing:
        nodes = [node for node in self.session.playback.monitor.nodes if node.name == frame.node.name]
        profiles = [
            profile
            for node in nodes
            for profile in recent_profiles(node.stacks.bursts, frame.time)
            if node.is_our_process(profile.pid)
        ]
        blamed = frame.node.findings[0].pids if frame.node.findings else ()
        profiles.sort(key=lambda profile: profile.pid not in blamed)
        return profile_listing(profiles, frame.time, self.session.why_no_stacks(frame), room.width)


class RankStacksView(PageView):
    NAME = "rank-stacks"
    ABOUT_JOB = True
    DUMPS_STACKS = True

    def write(self, frame: Frame, room: Size) -> Listing:
        nodes = self.session.playback.monitor.nodes
        groups = merge({node.name: node.our_stands() for node in nodes})
        oldest = min(
            (node.stacks.dumped_at or 0.0 for node in nodes if node.our_stands()), default=frame.time
        )
        why_none = self.session.why_no_stacks(frame)
        return rank_stacks_listing(groups, frame.time - oldest, why_none, room.width)


class AnswerView(PageView):
    NAME = "answer"
    answer: quiz.Answer | None = None

    def write(self, frame: Frame, room: Size) -> Listing:
        lines = quiz.answer_page(self.answer, self.session.score, room.width) if self.answer else []
        return Listing([("The answer", "accent bold")], plain_rows(lines))


# The views that have a tab, in their order. The others are opened from these, and Escape returns.
TABS: tuple[type[View], ...] = (
    NodesView,
    DashboardView,
    ProcessesView,
    EventsView,
    RanksView,
    TopologyView,
    ProfileView,
)
