"""The app without its actions: it redraws at each new frame, and knows which actions can be taken."""

import asyncio
import math
import os
from collections.abc import Iterable, Mapping
from functools import partial

from textual.actions import ActionParseResult
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.dom import DOMNode
from textual.message import Message
from textual.screen import Screen
from textual.theme import BUILTIN_THEMES, Theme
from textual.widgets import Input

from perfmon.causes import Cause
from perfmon.errors import PerfmonError
from perfmon.monitor import Monitor
from perfmon.text import plain
from perfmon.ui import themes
from perfmon.ui.driver import Terminal
from perfmon.ui.keys import KEYMAP
from perfmon.ui.screens.main import MainScreen
from perfmon.ui.screens.views import (
    DetailView,
    StackView,
)
from perfmon.ui.session import Session

RETRY_SECONDS = 0.1  # while the terminal is behind
NOTICE_SECONDS = 20  # of the recording's time, for which a gap is news
# The actions that work wherever the user is, and those that also do under the help or the quiz's question.
ALWAYS = frozenset({"interrupt", "suspend", "repaint"})
UNDER_DIALOGS = frozenset(
    {"quit", "help", "view", "next_view", "next_theme", "pause", "play", "record", "command_palette"}
)


class FrameApp(App[None]):
    TITLE = "perfmon"
    CSS_PATH = "perfmon.tcss"
    BINDINGS = list(KEYMAP)
    AUTO_FOCUS = None
    ALLOW_SELECT = False  # a drag is for the scrubber; with Shift, the terminal selects

    class NewFrame(Message):
        pass

    def __init__(self, session: Session, terminal: Terminal | None = None) -> None:
        super().__init__(
            driver_class=terminal.driver_class() if terminal else None,
            ansi_color=True if "NO_COLOR" in os.environ else None,  # or Textual would paint in greys
        )
        self._terminal = terminal
        self.session, self.playback = session, session.playback
        self.failure: Exception | None = None  # to be reported in one line, once the screen is left
        self.has_started = asyncio.Event()
        self.animation_level = "none"
        self._is_frame_due = False
        self._was_hung = False
        self._told: set[object] = set()
        self._footer_state: object = None
        for theme in themes.THEMES.values():
            self.register_theme(theme)
        self.theme = self.remembered_theme = themes.remembered_theme()
        for name in BUILTIN_THEMES:
            self.unregister_theme(name)

    def get_default_screen(self) -> Screen[None]:
        self.main = MainScreen(self.session)
        return self.main

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, self._remember_theme)
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))

    def on_ready(self) -> None:
        self.has_started.set()

    async def on_main_screen_mounted(self) -> None:
        self.playback.on_frame = self.request_frame
        self.playback.on_present.append(self._ring_if_newly_hung)
        await self._update()

    # Frames

    def request_frame(self) -> None:
        """Soon, and once for all that ask meanwhile."""
        if not self._is_frame_due:
            self._is_frame_due = True
            self.post_message(self.NewFrame())

    async def on_frame_app_new_frame(self) -> None:
        if self._terminal and self._terminal.is_behind:  # it would play these frames back later
            self.set_timer(RETRY_SECONDS, partial(self.post_message, self.NewFrame()))
        elif self._is_frame_due:
            await self._update()

    async def _update(self) -> None:
        self._is_frame_due = False
        await self.main.update_frame()
        self._tell_news()
        if not (self.playback.live or self.playback.paused or self.session.quizzing):
            self._ring_if_newly_hung(self.playback.monitor)
        footer_state = self._availability()
        if footer_state != self._footer_state:  # the footer is rebuilt for it, which is slow
            self._footer_state = footer_state
            self.main.refresh_bindings()

    def _tell_news(self) -> None:
        recorder, notice, frame = self.session.recorder, self.playback.notice, self.main.frame
        if recorder and recorder.path and recorder.problem and recorder.problem not in self._told:
            self._told.add(recorder.problem)
            self.notify(plain(recorder.problem), severity="error", timeout=math.inf, markup=False)
        if notice and frame and frame.time - notice[0] < NOTICE_SECONDS and notice not in self._told:
            self._told.add(notice)
            self.tell(notice[1])
        while self.session.complaints:
            self.tell(self.session.complaints.pop(0))

    def _ring_if_newly_hung(self, monitor: Monitor) -> None:
        is_hung = any(episode.cause == Cause.HANG for episode in monitor.ledger.standing)
        if is_hung and not self._was_hung:
            self.bell()
        self._was_hung = is_hung

    def tell(self, news: str | None) -> None:
        if news:
            self.notify(plain(news), markup=False)

    def _remember_theme(self, theme: Theme) -> None:
        if theme.name != self.remembered_theme:
            self.remembered_theme = theme.name
            themes.remember_theme(theme.name)

    # Which actions can be taken

    def _availability(self) -> dict[str, bool]:
        """For the actions that cannot always be taken. Those that share a key take turns."""
        playback, quizzing, score = self.playback, self.session.quizzing, self.session.score
        is_still = playback.paused or (playback.at_end and not playback.live)
        return {
            "answer": quizzing,
            "next_question": not quizzing and bool(score.marks) and score.has_more,
            "hung_stacks": self._offers_all_stacks(),
            "stack": not self._offers_all_stacks(),
            "copy": not quizzing,
            "jump": not quizzing,
            "back": bool(self.main.trail),
            "clear": not self.main.trail,
            "play": is_still,
            "pause": not is_still,
            "live": playback.live and not playback.following,
            "end": not playback.live,
        }

    def _offers_all_stacks(self) -> bool:
        """In a hang, unless the user has chosen one process."""
        frame, view = self.main.frame, self.main.view
        if not frame or view.chosen or isinstance(view, DetailView | StackView):
            return False
        return any(finding.cause == Cause.HANG for node in frame.snapshot.nodes for finding in node.findings)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ALWAYS:
            return True
        if isinstance(self.focused, Input):
            return False
        if self.screen is not self.main and action not in UNDER_DIALOGS:
            return False
        if not self.main.frame:
            return action in ("quit", "help")
        return self._availability().get(action, True)

    async def run_action(
        self,
        action: "str | ActionParseResult",
        default_namespace: DOMNode | None = None,
        namespaces: Mapping[str, DOMNode] | None = None,
    ) -> bool:
        """Any action may change what is to be seen, and the next key must find that done."""
        try:
            if not self.main.frame:  # the key was typed ahead of the first frame
                await self.main.has_mounted.wait()
                await self._update()
            was_taken = await super().run_action(action, default_namespace, namespaces)
            if was_taken and self.screen is self.main:
                await self._update()
        except (PerfmonError, OSError, OverflowError) as error:  # a seek can meet a damaged recording
            self.failure = error
            self.exit()
            return True
        return was_taken

    def get_key_display(self, binding: Binding) -> str:
        """Textual's glyphs for these two are missing from many fonts."""
        return binding.key if binding.key in ("enter", "backspace") else super().get_key_display(binding)

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        availability = self._availability()
        for binding in KEYMAP:
            name = binding.action.partition("(")[0]
            works_here = screen is self.main or name in UNDER_DIALOGS | ALWAYS
            is_for_keys_only = name in ("command_palette", "interrupt", "move")
            if availability.get(name, True) and works_here and not is_for_keys_only:
                key = self.get_key_display(next(iter(binding.make_bindings([binding]))))
                yield SystemCommand(binding.tooltip, f"key {key}", partial(self.run_action, binding.action))
        yield SystemCommand("Choose a theme", ", ".join(themes.THEMES), self.search_themes)
