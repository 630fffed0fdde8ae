"""The Textual app: one full-screen widget on the Line API, and the keys and the mouse."""

import gc

from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.strip import Strip
from textual.widget import Widget

from perfmon._retired.ui.display import Display
from perfmon._retired.ui.palette import LOOKS, colour_of
from perfmon._retired.ui.terminal import driver_for

DRAG_SECONDS = 0.05


class Canvas(Widget):
    """Textual paints it whole when the screen is laid out. Between those, the display sends patches."""

    ALLOW_SELECT = False

    def __init__(self, display: Display) -> None:
        super().__init__()
        self._shown = display
        self._looks = {
            name: Style(
                color=None if (code := colour_of(look, display.colours)) is None else Color.from_ansi(code),
                bold=look.bold,
                reverse=look.reverse,
            )
            for name, look in LOOKS.items()
        }

    def render_line(self, y: int) -> Strip:
        lines = self._shown.lines
        segments = [Segment(words, self._looks[style]) for words, style in lines[y]] if y < len(lines) else []
        return Strip(segments).adjust_cell_length(self.size.width)


class Dashboard(App[None]):
    CSS = "Screen { overflow: hidden; background: ansi_default; } Canvas { width: 100%; height: 100%; }"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, display: Display) -> None:
        super().__init__(driver_class=driver_for(display), ansi_color=True)
        self._shown, self._controls = display, display.controls
        self._dragged_to: int | None = None

    def compose(self) -> ComposeResult:
        yield Canvas(self._shown)

    def on_mount(self) -> None:
        self.run_worker(self._exit_when_closed())
        gc.freeze()  # what start-up made lives for good, and need never be scanned again

    async def _exit_when_closed(self) -> None:
        await self._shown.closed.wait()
        self.exit()

    def on_key(self, event: events.Key) -> None:
        event.prevent_default()
        key = event.character if event.is_printable and event.character else event.key
        if key in ("ctrl+c", "f10") or (key in ("q", "Q") and not self._controls.prompt):
            self.exit()
        elif key == "ctrl+z":
            self._shown.tty.suspend(whole_job=True)
        elif key == "ctrl+l":
            self._shown.repaint(whole=True)
        else:
            self._shown.attempt(self._controls.press, key)

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        self._shown.attempt(self._controls.click, event.screen_x, event.screen_y)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        """Only drags get here. A seek is slower than the mouse, so only the last of a burst counts."""
        if self._dragged_to is None:
            self.set_timer(DRAG_SECONDS, self._drag)
        self._dragged_to = event.screen_x

    def on_mouse_up(self, event: events.MouseEvent) -> None:
        self.on_mouse_move(event)

    def _drag(self) -> None:
        x, self._dragged_to = self._dragged_to, None
        self._shown.attempt(self._controls.drag, x)

    def on_mouse_scroll_up(self) -> None:
        self._shown.attempt(self._controls.press, "up")

    def on_mouse_scroll_down(self) -> None:
        self._shown.attempt(self._controls.press, "down")
