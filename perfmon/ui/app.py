"""The Textual app: it redraws when the playback has a new frame, and carries out the keymap's actions."""

import asyncio
import math
import os
import signal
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
from perfmon.moments import find_moment
from perfmon.monitor import Monitor
from perfmon.text import plain
from perfmon.ui import actions, quiz, themes
from perfmon.ui.driver import Terminal
from perfmon.ui.frame import Choices, Frame, chosen_pid
from perfmon.ui.keys import KEYMAP
from perfmon.ui.listing import Kind, Target
from perfmon.ui.panels.processes import SORTS
from perfmon.ui.screens.help import HelpScreen
from perfmon.ui.screens.main import MainScreen
from perfmon.ui.screens.question import QuestionScreen
from perfmon.ui.screens.views import (
    AnswerView,
    DashboardView,
    DetailView,
    ProcessesView,
    RankStacksView,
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


class PerfmonApp(App[None]):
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
        self.copied: str | None = None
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
        self.app_resume_signal.subscribe(self, lambda _: self.action_repaint())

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

    async def on_perfmon_app_new_frame(self) -> None:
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
            if availability.get(name, True) and name not in ("command_palette", "interrupt", "move"):
                key = self.get_key_display(next(iter(binding.make_bindings([binding]))))
                yield SystemCommand(binding.tooltip, f"key {key}", partial(self.run_action, binding.action))
        yield SystemCommand("Choose a theme", ", ".join(themes.THEMES), self.search_themes)

    # Views

    async def _close_dialogs(self) -> None:
        while self.screen is not self.main:
            await self.pop_screen()

    async def action_help(self) -> None:
        if isinstance(self.screen, HelpScreen):
            await self.pop_screen()
        else:
            await self.push_screen(HelpScreen())

    async def action_view(self, name: str) -> None:
        for view in self.main.tabs:
            if name == view.NAME:
                await self._close_dialogs()
                await self.main.show_view(view)

    async def action_next_view(self, step: int) -> None:
        tabs, current = self.main.tabs, type(self.main.view)
        position = tabs.index(current) + step if current in tabs else 0
        await self.action_view(tabs[position % len(tabs)].NAME)

    def action_back(self) -> None:  # type: ignore[override]
        self.main.go_back()

    async def action_clear(self) -> None:
        if self.session.choices.filter or self.main.view.chosen:
            self.session.choices.filter, self.main.view.chosen = "", None
        else:
            await self.main.show_view(self.main.tabs[0])

    def action_move(self, rows: int) -> None:
        self.main.view.move(rows)

    async def action_open(self) -> None:
        target = self.main.view.highlighted
        if target:
            await self.main.open(target)
        elif self.main.trail:
            self.main.go_back()
        else:
            await self.action_clear()

    # The playhead

    def action_pause(self) -> None:
        self.playback.toggle_pause()

    def action_seek(self, seconds: float) -> None:
        self.playback.seek(self.playback.position + seconds)

    def action_seek_to(self, time: float) -> None:
        self.playback.seek(time)

    def action_look_back(self, time: float) -> None:
        self.session.look_back(time)

    def action_step(self, forward: bool) -> None:
        self.playback.step(forward)

    def action_start(self) -> None:
        self.playback.seek(0.0)

    def action_end(self) -> None:
        self.playback.seek(math.inf)

    action_play = action_pause
    action_live = action_end

    def action_jump(self, forward: bool) -> None:
        if not self.playback.jump(forward):
            self.tell(f"No {'later' if forward else 'earlier'} stall has been found.")

    def action_speed(self, steps: int) -> None:
        if self.playback.following:
            self.tell("Speed is for the past: rewind with ←. The interval is set with -i.")
        else:
            self.playback.change_speed(steps)

    def action_loop(self) -> None:
        self.playback.looping = not self.playback.looping and not self.playback.live

    def action_go_to(self) -> None:
        self.main.prompt.ask("go to (90, 5m, 1:30 or a time of day):", self._go_to)

    def _go_to(self, typed: str) -> None:
        if not typed:
            return
        try:
            time = find_moment(typed, *self.playback.source.span())
        except ValueError as error:
            self.tell(str(error))
        else:
            self.call_later(self.run_action, f"seek_to({time})")

    # Processes

    async def action_filter(self) -> None:
        view = self.main.view
        if not (isinstance(view, DashboardView) and view.lists_processes):
            await self.main.show_view(ProcessesView)
        self.main.prompt.ask("filter:", self._filter, start=self.session.choices.filter, as_typed=True)

    def _filter(self, typed: str) -> None:
        self.session.choices.filter = typed
        self.request_frame()

    def action_sort(self, column: str) -> None:
        self.session.choices.sort = column

    def action_next_sort(self) -> None:
        columns, current = list(SORTS), self.session.choices.sort
        position = columns.index(current) + 1 if current in columns else 0
        self.action_sort(columns[position % len(columns)])

    def action_workers(self) -> None:
        self.session.choices.workers = not self.session.choices.workers

    async def action_stack(self) -> None:
        view, frame, read_stack = self.main.view, self.main.frame, self.session.stack
        if not read_stack:
            self.tell(
                "A stack needs perfmon live on that node, without --no-stacks. S shows all that were read."
            )
            return
        subject = view.subject if isinstance(view, DetailView | StackView) else view.chosen
        pid = chosen_pid(frame.node, Choices(chosen=subject)) if frame else None
        if not pid:
            self.tell("Choose a process first, with ↑ and ↓.")
            return
        page = await self.main.show_view(StackView, nested=True)
        page.subject, page.stack = Target(Kind.PROCESS, str(pid)), "Asking py-spy…"

        async def ask() -> None:
            page.stack = await read_stack(pid)
            self.request_frame()

        self.run_worker(ask(), group="stack", exclusive=True)

    async def action_rank_stacks(self) -> None:
        await self.main.show_view(RankStacksView, nested=True)

    action_hung_stacks = action_rank_stacks

    # The rest

    def action_skip_idle(self) -> None:
        self.session.choices.skip_idle = not self.session.choices.skip_idle

    def action_next_job(self) -> None:
        if self.main.frame:
            self.tell(actions.next_job(self.playback, self.main.frame.node.job))

    def action_record(self) -> None:
        if self.main.frame:
            nodes = self.main.frame.snapshot.nodes
            name = "job" if len(nodes) > 1 else nodes[0].name
            self.clear_notifications()
            self.tell(actions.toggle_recording(self.session.recorder, name))

    def action_copy(self) -> None:
        if self.main.frame:
            self.copied = self.main.view.ticket(self.main.frame)
            self.copy_to_clipboard(self.copied)
            self.tell("Copied. In case the terminal refuses it, it is also printed when you quit.")

    def action_answer(self) -> None:
        frame = self.session.true_frame()  # the recording plays on while the learner reads the answers
        if frame and quiz.is_too_early(frame):
            self.tell("It is too early to tell. Watch for a few more seconds.")
        elif frame:
            self.push_screen(QuestionScreen(), partial(self._mark_answer, frame))

    async def _mark_answer(self, frame: Frame, picked: str | None) -> None:
        if not picked:
            return
        answer = quiz.judge(picked, frame)
        self.session.quizzing = False
        self.session.score.marks.append(answer.mark)
        self.playback.paused = True
        self.playback.seek(frame.time)
        page = await self.main.show_view(AnswerView, nested=True)
        page.answer = answer
        self.request_frame()

    def action_next_question(self) -> None:
        self.session.score.wants_next = True
        self.exit()

    def action_next_theme(self) -> None:
        names = list(themes.THEMES)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]
        self.clear_notifications()
        self.tell(f"Theme: {self.theme}")

    def action_repaint(self) -> None:
        self.screen.refresh(layout=True)

    def action_suspend(self) -> None:
        os.killpg(0, signal.SIGTSTP)  # the whole job, as the terminal itself would

    def action_interrupt(self) -> None:
        self.exit()
