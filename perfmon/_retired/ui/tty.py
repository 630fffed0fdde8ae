"""The terminal in full-screen mode: its modes, signals, input and output. None of it ever blocks."""

import asyncio
import codecs
import contextlib
import os
import select
import signal
import termios
import threading
from collections.abc import Callable
from typing import Any

STDIN, STDOUT = 0, 1
# The other screen, no cursor, no wrapping, and mouse buttons and drags.
ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?1002h\x1b[?1006h"
LEAVE = "\x1b[0m\x1b[?1006l\x1b[?1002l\x1b[?7h\x1b[?25h\x1b[?1049l"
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


class Tty:
    """`on_stale` says that what it shows is out of date or, if given True, no longer known."""

    def __init__(self, on_stale: Callable[[bool], None], on_quit: Callable[[], None]) -> None:
        self.size = (80, 24)
        self._on_stale, self._on_quit = on_stale, on_quit
        self._on_text: Callable[[str], None] = self._keep_for_later
        self._on_resize: Callable[[], None] = lambda: None
        self._typed_ahead = ""
        self._loop = asyncio.get_running_loop()
        self._writer = _Writer(lambda: self._soon(on_stale, False), lambda: self._soon(self._quit))
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="ignore").decode
        self._entered = False
        self._modes: list[Any] | None = None

    def enter(self) -> None:
        loop = self._loop
        with contextlib.suppress(termios.error):
            termios.tcdrain(STDIN)  # in the background, this waits for `fg`
            self._modes = self._modes or termios.tcgetattr(STDIN)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            loop.add_signal_handler(number, self._quit)
        loop.add_signal_handler(signal.SIGWINCH, self._measure)
        loop.add_signal_handler(signal.SIGTSTP, self.suspend)
        with contextlib.suppress(termios.error):
            modes = termios.tcgetattr(STDIN)
            modes[0] &= ~(termios.IXON | termios.IXOFF | termios.ICRNL | termios.INLCR | termios.IGNCR)
            modes[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
            modes[6][termios.VMIN], modes[6][termios.VTIME] = 1, 0
            termios.tcsetattr(STDIN, termios.TCSANOW, modes)
        self._entered = True
        self.write(ENTER)
        loop.add_reader(STDIN, self._read)
        self._measure()

    def leave(self) -> None:
        if not self._entered:
            return
        self._loop.remove_reader(STDIN)
        self.write(LEAVE)
        self._entered = False
        self._writer.idle.wait(DRAIN_SECONDS)
        if self._modes:
            with contextlib.suppress(termios.error):
                termios.tcflush(STDIN, termios.TCIFLUSH)
                termios.tcsetattr(STDIN, termios.TCSANOW, self._modes)

    def suspend(self, whole_job: bool = False) -> None:
        """Stop as any program does on Ctrl+Z, and carry on after `fg`."""
        if self._entered:
            self.leave()
            self._loop.remove_signal_handler(signal.SIGTSTP)
            os.kill(0 if whole_job else os.getpid(), signal.SIGTSTP)
            self.enter()

    def listen(self, on_text: Callable[[str], None], on_resize: Callable[[], None]) -> None:
        """Hear of the size and of what was typed so far, and then of each change."""
        self._on_text, self._on_resize = on_text, on_resize
        on_resize()
        if self._typed_ahead:
            on_text(self._typed_ahead)

    def is_ready(self) -> bool:
        """Whether the terminal has taken all that was written. If not, `on_stale` follows when it has."""
        return self._entered and self._writer.is_ready()

    def write(self, data: str) -> None:
        if self._entered:
            self._writer.write(data.encode(errors="replace"))

    def _soon(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *arguments)

    def _quit(self) -> None:
        self._loop.remove_reader(STDIN)
        self._on_quit()

    def _measure(self) -> None:
        with contextlib.suppress(OSError):
            columns, lines = os.get_terminal_size(STDOUT)  # not $COLUMNS, which a shell may have exported
            self.size = (columns or 80, lines or 24)
            self._on_resize()
            self._on_stale(True)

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
            self._on_text(typed)

    def _keep_for_later(self, typed: str) -> None:
        self._typed_ahead += typed
        if "\x03" in typed:  # Ctrl+C must not wait for a slow file system
            self._quit()
