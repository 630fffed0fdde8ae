"""The main screen: one view at a time, between the verdict and the keys."""

import asyncio
from typing import TypeVar

from textual import on
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, Vertical
from textual.message import Message
from textual.screen import Screen
from textual.widgets import ContentSwitcher, Tab, Tabs

from perfmon.ui.frame import Frame
from perfmon.ui.listing import Kind, Target
from perfmon.ui.screens.views import TABS, TALL, WIDE, DashboardView, DetailView, EventsView, NodesView, View
from perfmon.ui.session import Session
from perfmon.ui.widgets.bars import Caption, KeyLine, Prompt, Scrubber, TopLine, VerdictBanner
from perfmon.ui.widgets.lines import ListPanel
from perfmon.ui.widgets.panels import TimelinePanel

SomeView = TypeVar("SomeView", bound=View)
INTO_EPISODE_SECONDS = 10  # by then its cause has been named, and its line found


class MainScreen(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-tiny"), (16, "-short"), (TALL, "-tall")]
    BLANK = True

    class Mounted(Message):
        """It is ready for frames."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.frame: Frame | None = None
        self.view: View = DashboardView(session)
        self.trail: list[View] = []  # the views that Escape goes back to
        self.prompt = Prompt()
        self.has_mounted = asyncio.Event()
        self._views: dict[type[View], View] = {DashboardView: self.view}  # each is made when first shown
        self._has_several_nodes = False
        self._top_line, self._verdict = TopLine(session), VerdictBanner()
        self._caption, self._scrubber = Caption(), Scrubber(session)
        self._switcher = ContentSwitcher(self.view, initial=self.view.NAME)
        self._tabs = Tabs(*(Tab(view.NAME, id=f"{view.NAME}-tab") for view in TABS), active="dashboard-tab")
        self._tabs.can_focus = False

    def compose(self) -> ComposeResult:
        yield self._top_line
        with Vertical(id="body"):
            yield self._verdict
            yield self._caption
            yield self._switcher
        yield self._scrubber
        with HorizontalGroup(id="keys"):
            yield KeyLine()
            yield self._tabs
        yield self.prompt

    def on_mount(self) -> None:
        self.has_mounted.set()
        self.post_message(self.Mounted())

    @property
    def tabs(self) -> tuple[type[View], ...]:
        return tuple(view for view in TABS if view is not NodesView or self._has_several_nodes)

    async def update_frame(self) -> None:
        """Take a new frame from the session, and hand it to all that is in sight."""
        frame = self.frame = self.session.frame(ranks=self.view.SAMPLES_RANKS)
        if not frame:
            return
        if len(frame.snapshot.nodes) > 1 and not self._has_several_nodes:
            self._has_several_nodes = True
            self.add_class("-several-nodes")
            if isinstance(self.view, DashboardView):
                await self.show_view(NodesView)
        self.view.show(frame)
        self._top_line.about_job = self.view.ABOUT_JOB
        self._top_line.frame = frame
        self._verdict.headline = self.view.headline(frame)
        self._verdict.display = self.view.SHOWS_VERDICT
        self._verdict.frame = frame
        self._scrubber.display = not self.session.playback.following
        if self._scrubber.display:
            self._scrubber.frame = frame
        self._update_caption()

    def _update_caption(self) -> None:
        captions, playback = self.session.captions, self.session.playback
        is_wanted = bool(captions.timed) and not self.session.quizzing
        self._caption.set_class(is_wanted, "-wanted")
        if is_wanted:
            self._caption.show(
                captions.title, captions.at(playback.position - playback.source.span()[0]) or ""
            )

    async def show_view(self, kind: type[SomeView], *, nested: bool = False) -> SomeView:
        """From a `nested` view, Escape returns to the present one."""
        left = self.view
        highlighted = left.highlighted
        if highlighted and highlighted.kind == Kind.NODE:
            self.session.choices.node = highlighted.name
        if kind not in self._views:
            self._views[kind] = kind(self.session)
            await self._switcher.add_content(self._views[kind])
        view = self._views[kind]
        assert isinstance(view, kind)
        if not nested:
            self.trail.clear()
        elif view is not left:
            self.trail.append(left)
        view.reset()
        self._switch_to(view)
        return view

    def go_back(self) -> None:
        self._switch_to(self.trail.pop())

    def _switch_to(self, view: View) -> None:
        self.view = view
        self._switcher.current = view.NAME
        with self._tabs.prevent(Tabs.TabActivated, Tabs.Cleared):
            self._tabs.active = f"{view.NAME}-tab" if type(view) in TABS else ""
        if self.session.look_closely:
            self.session.look_closely(view.PROBES_LOADERS, view.SAMPLES_RANKS)
        if self.session.ask_for_stacks:
            self.session.ask_for_stacks(view.PROFILES, view.DUMPS_STACKS)

    async def open(self, target: Target) -> None:
        choices = self.session.choices
        if target.node:
            choices.node = target.node
        if target.kind == Kind.NODE:
            await self.show_view(DashboardView, nested=True)
        elif target.kind == Kind.WORKERS:
            choices.workers = not choices.workers
        elif isinstance(self.view, EventsView):
            episode = self.view.episode(self.frame) if self.frame else None
            await self.show_view(DashboardView)
            if episode:
                self.session.look_back(min(episode.start + INTO_EPISODE_SECONDS, episode.end))
        else:
            detail = await self.show_view(DetailView, nested=True)
            detail.subject = target

    @on(Tabs.TabActivated)
    async def _show_clicked_tab(self, event: Tabs.TabActivated) -> None:
        if event.tab.label_text != self.view.NAME and event.tab is self._tabs.active_tab:
            await self.app.run_action(f"view('{event.tab.label_text}')")

    @on(ListPanel.RowClicked)
    async def _choose_or_open(self, event: ListPanel.RowClicked) -> None:
        if event.target == self.view.chosen:
            await self.app.run_action("open")
        elif event.target in self.view.targets:
            self.view.chosen = event.target
            await self.update_frame()

    @on(TimelinePanel.MomentClicked)
    async def _look_back(self, event: TimelinePanel.MomentClicked) -> None:
        await self.app.run_action(f"look_back({event.moment})")

    @on(Scrubber.Dragged)
    async def _scrub(self, event: Scrubber.Dragged) -> None:
        await self.app.run_action(f"seek_to({event.moment})")
