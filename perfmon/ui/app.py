"""The Textual app: one full-screen widget on the Line API, fed by the controls."""

import asyncio
import gc
import os
import signal
from collections.abc import Callable

from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.strip import Strip
from textual.widget import Widget

from perfmon.ui.controls import Controls
from perfmon.ui.lines import Line
from perfmon.ui.palette import LOOKS, colour_of, escape_code, to_ascii
from perfmon.ui.patches import Patcher
from perfmon.ui.terminal import TerminalDriver


class Canvas(Widget):
    """Textual paints it whole when the screen is laid out. Between those, the app sends patches."""

    ALLOW_SELECT = False

    def __init__(self, colours: int) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._looks = {
            name: Style(
                color=None if (colour := colour_of(look, colours)) is None else Color.from_ansi(colour),
                bold=look.bold,
                reverse=look.reverse,
            )
            for name, look in LOOKS.items()
        }

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else []
        return Strip([Segment(words, self._looks[style]) for words, style in line]).adjust_cell_length(
            self.size.width
        )


class Dashboard(App[str]):
    """It exits with why its feed ended, if it did."""

    CSS = "Screen { overflow: hidden; background: ansi_default; } Canvas { width: 100%; height: 100%; }"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self, controls: Controls, *, ascii_only: bool = False, duration: float | None = None
    ) -> None:
        super().__init__(driver_class=TerminalDriver, ansi_color=True)
        self.controls = controls
        self.failure: Exception | None = None
        self._ascii_only = controls.choices.ascii_only = ascii_only
        self._duration = duration
        colours = 256 if self.console.color_system in ("256", "truecolor") else 16
        if os.environ.get("NO_COLOR"):
            colours = 0
        self._canvas = Canvas(colours)
        self._patcher = Patcher({name: escape_code(look, colours) for name, look in LOOKS.items()})
        self._due = False

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        self.controls.on_change = self._request_paint
        self.run_worker(self._play())
        if self._duration:
            self.set_timer(self._duration, self.exit)
        gc.freeze()  # what start-up made lives for good, and need never be scanned again

    async def _play(self) -> None:
        try:
            self.exit(await self.controls.playback.run())
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        """Leave the screen first. The command then reports it as it does any other failure."""
        self.failure = self.failure or error
        self.exit()

    def _attempt(self, action: Callable[..., None], *arguments: object) -> None:
        try:
            action(*arguments)
        except Exception as error:  # a seek may come upon what the reader refuses
            self._fail(error)

    def _request_paint(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._paint)

    def _paint(self) -> None:
        self._due = False
        terminal = TerminalDriver.of(self)
        if terminal and not terminal.is_ready():
            return
        try:
            lines = self.controls.draw(*self.size)
        except Exception as error:  # the event loop would only log it, onto our screen
            self._fail(error)
            return
        if self._ascii_only:
            lines = [[(to_ascii(words), style) for words, style in line] for line in lines]
        self._canvas.lines = lines
        if not terminal:
            self._canvas.refresh()
        elif patch := self._patcher.patch(lines):
            terminal.patch(patch)

    def on_terminal_driver_stale(self, message: TerminalDriver.Stale) -> None:
        if message.cleared:
            self._patcher.forget()
        self._request_paint()

    def on_resize(self) -> None:
        self._patcher.forget()
        self._request_paint()

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()
        key = event.character if event.is_printable and event.character else event.key
        terminal = TerminalDriver.of(self)
        if key in ("ctrl+c", "f10") or (key in ("q", "Q") and not self.controls.prompt):
            self.exit()
        elif key == "ctrl+z" and terminal:
            terminal.suspend(whole_job=True)
        elif key == "ctrl+l":
            self.post_message(TerminalDriver.Stale(cleared=True))
        else:
            self._attempt(self.controls.press, key)

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        self._attempt(self.controls.click, event.screen_x, event.screen_y)

    def on_mouse_up(self, event: events.MouseEvent) -> None:
        self._attempt(self.controls.click, event.screen_x, event.screen_y)

    def on_mouse_scroll_up(self) -> None:
        self.controls.press("up")

    def on_mouse_scroll_down(self) -> None:
        self.controls.press("down")


def show(controls: Controls, *, ascii_only: bool, duration: float | None = None) -> str | None:
    """Run the dashboard on this terminal. The result is why its feed ended, if it did."""
    app = Dashboard(controls, ascii_only=ascii_only, duration=duration)
    ending = app.run()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # what is left is to close the recording
    if app.failure:
        raise app.failure
    if app.return_code:
        raise SystemExit(app.return_code)
    return ending
