"""What surrounds every view: the top line, verdict and caption, and the scrubber, keys and prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.message import Message
from textual.widgets import Footer, Input, Label, Static

from perfmon import text, units
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line
from perfmon.ui.panels import edges
from perfmon.ui.panels.banner import Headline, banner
from perfmon.ui.session import Session
from perfmon.ui.widgets.lines import LineWidget


class TopLine(LineWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.about_job = False  # the view below is of all nodes, and not of one

    def on_resize(self) -> None:
        if not self.frame:
            self.room = self.size
            self.show_lines([[(" perfmon ", "accent bold"), (" taking the first readings…", "dim")]])

    def draw(self, frame: Frame) -> list[Line]:
        session, nodes = self._session, frame.snapshot.nodes
        name = f"{len(nodes)} nodes" if self.about_job and len(nodes) > 1 else frame.node.name
        simulated = session.captions.simulated
        left = edges.identity(frame.node, name, session.is_simulated(frame))
        if session.captions.title and not session.quizzing:
            left.append([(session.captions.title, "")])
        if simulated:
            left.append([(f"simulated: {simulated}", "dim")])
        right = [edges.transport(session.playback, frame.trends.interval), [(edges.clock(frame.wall), "")]]
        recorder = session.recorder
        if recorder and recorder.path:
            progress = "failed" if recorder.problem else units.size(recorder.size_bytes)
            right.insert(0, [("● rec ", "bad bold"), (progress, "dim")])
        return [edges.header(left, right, self.room.width)]


class VerdictBanner(LineWidget):
    """As tall as the verdict needs. While the same cause stands it only grows, so the panels hold still."""

    LEAST_ROWS = 3

    def __init__(self) -> None:
        super().__init__()
        self.headline: Headline | None = None
        self._subject: object = None
        self._rows = self.LEAST_ROWS

    def draw(self, frame: Frame) -> list[Line]:
        if not self.headline:
            return []
        verdict, findings = self.headline
        width, screen_height = self.app.size
        subject = (findings[0].cause if findings else None, width)
        if subject != self._subject:
            self._subject, self._rows = subject, self.LEAST_ROWS
        lines = banner(verdict, findings, width)
        most_rows = max(self.LEAST_ROWS, screen_height // 4)
        self._rows = min(max(self._rows, len(lines)), most_rows)
        self.styles.height = self._rows
        if len(lines) != self._rows:
            return banner(verdict, findings, width, self._rows, whole_evidence=True)
        return lines


class Caption(Static):
    """What a lesson says about this moment."""

    def show(self, title: str, words: str) -> None:
        caption = Content(text.plain(words))
        if caption != self.content:
            self.border_title = Content(text.plain(title))
            self.update(caption)


class Scrubber(LineWidget):
    """The whole run on one line. A click or a drag goes to that moment."""

    DRAG_SECONDS = 0.05

    @dataclass
    class Dragged(Message):
        moment: float

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._dragged_to: int | None = None

    def draw(self, frame: Frame) -> list[Line]:
        return [edges.scrubber(self._session.playback, self.room.width, marks=not self._session.quizzing)]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.capture_mouse()
        self._drag_to(event.screen_x)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag_to(event.screen_x)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def on_hide(self) -> None:
        self.release_mouse()  # a drag to the end of a live run returns to the present, which has no scrubber

    def _drag_to(self, x: int) -> None:
        """A seek is slower than the mouse, so only the last of a burst counts."""
        if self._dragged_to is None:
            self.set_timer(self.DRAG_SECONDS, self._report_drag)
        self._dragged_to = x

    def _report_drag(self) -> None:
        x, self._dragged_to = self._dragged_to or 0, None
        self.post_message(self.Dragged(edges.scrubber_time(self._session.playback, x, self.room.width)))


class KeyLine(Footer):
    """A footer that leaves out the keys for which it has no room, in place of cutting one in half."""

    GAP = 2  # after each key, as in the stylesheet

    def __init__(self) -> None:
        super().__init__(compact=True, show_command_palette=False)
        self._keys: list[Binding] = []

    def _fitting_keys(self) -> list[Binding]:
        first_by_action: dict[str, Binding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show:
                first_by_action.setdefault(active.binding.action, active.binding)
        room, keys = self.size.width + self.GAP, []
        for key in first_by_action.values():
            room -= len(f"{self.app.get_key_display(key)} {key.description}") + self.GAP
            if room >= 0:
                keys.append(key)
        return keys

    def compose(self) -> ComposeResult:
        self._keys = self._fitting_keys()
        yield from islice(super().compose(), len(self._keys))

    async def recompose(self) -> None:
        """It is asked for at each change of focus, size or screen, and takes longer than a whole frame."""
        if not self.children or self._fitting_keys() != self._keys:
            await super().recompose()

    def on_resize(self) -> None:
        self.refresh(recompose=True)


class Prompt(HorizontalGroup):
    """One line of input, which takes the place of the keys while it is open."""

    BINDINGS = [Binding("escape", "cancel", show=False)]
    MOST_CHARACTERS = 80

    def __init__(self) -> None:
        super().__init__()
        self._label = Label()
        self._input = Input(max_length=self.MOST_CHARACTERS, select_on_focus=False, compact=True)
        self._input.cursor_blink = False
        self._answer: Callable[[str], None] | None = None
        self._as_typed = False

    def compose(self) -> ComposeResult:
        yield self._label
        yield self._input

    def ask(
        self, question: str, answer: Callable[[str], None], *, start: str = "", as_typed: bool = False
    ) -> None:
        """`answer` gets the text on Enter or, with `as_typed`, at each change. Escape gives it no text."""
        self._answer, self._as_typed = answer, as_typed
        self._label.update(question)
        self._input.value = start
        self._input.action_end()
        self.screen.add_class("-prompting")
        self.screen.set_focus(self._input)

    def _close(self, typed: str) -> None:
        answer, self._answer = self._answer, None
        self.screen.remove_class("-prompting")
        self.screen.set_focus(None)
        if answer:
            answer(typed)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._answer and self._as_typed:
            self._answer(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close(event.value)

    def on_input_blurred(self, event: Input.Blurred) -> None:
        if not self._input.has_focus:
            self._close(event.value if self._as_typed else "")

    def action_cancel(self) -> None:
        self._close("")
