"""Our Textual driver, and the only module that leans on Textual's internals.

The stock driver spins when the terminal goes away, blocks the event loop when the terminal stops
reading, crashes on input that is not UTF-8, and reports every move of the mouse.
"""

import codecs
import contextlib
import os
import select
import signal
import termios
import threading
from collections.abc import Callable, Iterable
from typing import Any

from textual import events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.driver import Driver
from textual.geometry import Size
from textual.message import Message

STDIN, STDOUT = 0, 1
# The other screen, no cursor, no wrapping, and mouse buttons and drags.
ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?1002h\x1b[?1006h"
LEAVE = "\x1b[0m\x1b[?1006l\x1b[?1002l\x1b[?7h\x1b[?25h\x1b[?1049l"
ESCAPE_SECONDS = 0.11
DRAIN_SECONDS = 1.0
BACKLOG_BYTES = 1 << 20


class _Writer:
    """Writes from a thread, so that a terminal that stops reading holds up nothing else."""

    def __init__(self, on_drained: Callable[[], None], on_lost: Callable[[], None]) -> None:
        self._on_drained, self._on_lost = on_drained, on_lost
        self._waiting = b""
        self._wake = threading.Condition()
        self.idle = threading.Event()
        self.idle.set()
        self.missed = False  # someone had more to write, and wants to hear when they may
        threading.Thread(target=self._run, daemon=True).start()

    def write(self, data: bytes) -> None:
        with self._wake:
            if len(self._waiting) > BACKLOG_BYTES:  # all is repainted once the terminal reads again
                self._waiting = b""
            self._waiting += data
            self.idle.clear()
            self._wake.notify()

    def _run(self) -> None:
        while True:
            with self._wake:
                if not self._waiting:
                    self.idle.set()
                    if self.missed:
                        self.missed = False
                        self._on_drained()
                    self._wake.wait_for(lambda: self._waiting)
                data, self._waiting = self._waiting, b""
            try:
                while data:
                    data = data[self._send(data) :]
            except OSError:
                self._on_lost()

    def _send(self, data: bytes) -> int:
        try:
            return os.write(STDOUT, data)
        except BlockingIOError:  # another program left the terminal non-blocking
            select.select([], [STDOUT], [])
            return 0

    def is_ready(self) -> bool:
        with self._wake:
            self.missed = not self.idle.is_set()
            return not self.missed


class TerminalDriver(Driver):
    class Stale(Message):
        """What the terminal shows is out of date or, if `cleared`, no longer known."""

        def __init__(self, cleared: bool) -> None:
            super().__init__()
            self.cleared = cleared

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._writer = _Writer(
            lambda: self._soon(self.send_message, self.Stale(False)), lambda: self._soon(self._quit)
        )
        self._parser = XTermParser()
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="ignore").decode
        self._drawing = False
        self._modes: list[Any] | None = None

    @classmethod
    def of(cls, app: App[Any]) -> "TerminalDriver | None":
        """None while the app runs headless."""
        return app._driver if isinstance(app._driver, cls) else None

    def _soon(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *arguments)

    def _quit(self) -> None:
        self._loop.remove_reader(STDIN)
        self._app.exit()

    def is_ready(self) -> bool:
        """Whether the terminal has taken all that was written. If not, `Stale` follows when it has."""
        return self._drawing and self._writer.is_ready()

    def patch(self, data: str) -> None:
        self._writer.write(data.encode(errors="replace"))

    def write(self, data: str) -> None:
        """Textual's own painting, after which the patches must start afresh."""
        self.patch(data)
        self.send_message(self.Stale(True))

    def start_application_mode(self) -> None:
        with contextlib.suppress(termios.error):
            termios.tcdrain(STDIN)  # in the background, this waits for `fg`
            self._modes = self._modes or termios.tcgetattr(STDIN)
            modes = termios.tcgetattr(STDIN)
            modes[0] &= ~(termios.IXON | termios.IXOFF | termios.ICRNL | termios.INLCR | termios.IGNCR)
            modes[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
            modes[6][termios.VMIN], modes[6][termios.VTIME] = 1, 0
            termios.tcsetattr(STDIN, termios.TCSANOW, modes)
        self.patch(ENTER)
        self._drawing = True
        loop = self._loop
        loop.add_reader(STDIN, self._read)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            loop.add_signal_handler(number, self._quit)
        loop.add_signal_handler(signal.SIGWINCH, self._report_size)
        loop.add_signal_handler(signal.SIGTSTP, self.suspend)
        self._report_size()

    def _report_size(self) -> None:
        with contextlib.suppress(OSError):
            columns, lines = os.get_terminal_size(STDOUT)  # not $COLUMNS, which a shell may have exported
            size = Size(columns or 80, lines or 24)
            self.send_message(events.Resize(size, size))
            self.send_message(self.Stale(True))

    def _read(self) -> None:
        try:
            data = os.read(STDIN, 4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._quit()
        elif typed := self._decode(data):
            self._pass_on(self._parser.feed(typed))
            if "\x1b" in typed:  # alone it is the Escape key, which only time can tell
                self._loop.call_later(ESCAPE_SECONDS, lambda: self._pass_on(self._parser.tick()))

    def _pass_on(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if not isinstance(message, events.MouseMove) or message.button:
                self.process_message(message)

    def suspend(self, whole_job: bool = False) -> None:
        """Stop as any program does on Ctrl+Z, and carry on after `fg`."""
        self.stop_application_mode()
        self._loop.remove_signal_handler(signal.SIGTSTP)
        os.kill(0 if whole_job else os.getpid(), signal.SIGTSTP)
        self.start_application_mode()

    def disable_input(self) -> None:
        self._loop.remove_reader(STDIN)

    def stop_application_mode(self) -> None:
        self.disable_input()
        self._drawing = False
        self.patch(LEAVE)
        self._writer.idle.wait(DRAIN_SECONDS)
        if self._modes:
            with contextlib.suppress(termios.error):
                termios.tcflush(STDIN, termios.TCIFLUSH)
                termios.tcsetattr(STDIN, termios.TCSANOW, self._modes)
