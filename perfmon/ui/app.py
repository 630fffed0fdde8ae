"""The Textual app: one method for each action in the keymap."""

import math
import os
import signal
from functools import partial

from perfmon.moments import find_moment
from perfmon.ui import actions, quiz, themes
from perfmon.ui.frame import Choices, Frame, chosen_pid
from perfmon.ui.frame_app import FrameApp
from perfmon.ui.listing import Kind, Target
from perfmon.ui.panels.processes import SORTS
from perfmon.ui.screens.help import HelpScreen
from perfmon.ui.screens.question import QuestionScreen
from perfmon.ui.screens.views import (
    AnswerView,
    DashboardView,
    DetailView,
    ProcessesView,
    RankStacksView,
    StackView,
)


class PerfmonApp(FrameApp):
    copied: str | None = None  # it is printed on leaving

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
