"""Textual's own driver, mended for terminals at the far end of ssh and srun.

This is the only module that goes past Textual's documented API, as its driver has no settings for these:

- It blocks the event loop, and so the sampling and the recording, when the terminal stops reading.
- It spins when the terminal goes away without a SIGHUP, and crashes on input that is not UTF-8.
- On Ctrl+Z it stops even where no shell can resume it, as under `srun --pty`.
- After SIGSTOP it starts a second time without having stopped, and forgets the terminal's modes.
- It hands on every report of a moving pointer, and at 60 a second they take an eighth of a core.
- It draws glyphs that an ASCII terminal lacks.
"""

import asyncio
import contextlib
import os
import queue
import select
import signal
import termios
import threading
from functools import partial
from typing import Any

from textual import events
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

from perfmon.text import to_ascii
from perfmon.ui.loading import ENTER_SCREEN

STDIN, STDOUT = 0, 1
DRAIN_SECONDS = 1.0  # the longest that leaving waits for the terminal to take the last bytes
HOVER_SECONDS = 0.15  # the app hears this often where a moving pointer is


class Output:
    """Writes from a thread, so that a terminal that stops reading holds up nothing else."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0
        self._thread = threading.Thread(target=self._run, name="terminal output", daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        return self._written < self._queued

    def write(self, data: bytes) -> None:
        self._queued += 1
        self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(DRAIN_SECONDS)

    def _run(self) -> None:
        for data in iter(self._queue.get, None):
            with contextlib.suppress(OSError):  # the terminal has gone, which the driver hears of itself
                while data:
                    select.select([], [STDOUT], [])  # another program may have left it non-blocking
                    with contextlib.suppress(BlockingIOError):
                        data = data[os.write(STDOUT, data) :]
            self._written += 1


class Terminal:
    """What the app and its driver share, as Textual takes a class and makes the driver itself."""

    def __init__(self, *, ascii_only: bool, is_entered: bool) -> None:
        self.ascii_only = ascii_only
        self.is_entered = is_entered  # the figures that were shown while Textual loaded are still up
        self.output: Output | None = None

    @property
    def is_behind(self) -> bool:
        return self.output is not None and self.output.is_behind

    def driver_class(self) -> type[LinuxDriver]:
        return type("Driver", (_Driver,), {"terminal": self})


class _Driver(LinuxDriver):
    terminal: Terminal

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._event_loop = asyncio.get_running_loop()
        # In turn, since widgets that are still mounting crash if the app exits under them.
        self._on_hang_up = partial(app.call_later, app.exit)
        self._latest_hover: events.MouseMove | None = None
        self._hang_ups: select.epoll | None = None

    def start_application_mode(self) -> None:
        with contextlib.suppress(termios.error):
            termios.tcdrain(STDIN)  # in the background, this waits for `fg`
        self.terminal.output = Output()
        self._hang_ups = select.epoll()
        with contextlib.suppress(OSError):
            self._hang_ups.register(STDIN, select.EPOLLHUP)
        self._event_loop.add_reader(self._hang_ups, self._hang_up)
        self._event_loop.add_signal_handler(signal.SIGTSTP, self._stop)
        self._event_loop.add_signal_handler(signal.SIGCONT, self._take_terminal_again)
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def write(self, data: str) -> None:
        if data == ENTER_SCREEN and self.terminal.is_entered:
            self.terminal.is_entered = False
        elif self.terminal.output:
            self.terminal.output.write(
                (to_ascii(data) if self.terminal.ascii_only else data).encode(errors="replace")
            )

    def run_input_thread(self) -> None:
        while not self.exit_event.is_set():
            try:
                return super().run_input_thread()
            except UnicodeDecodeError:
                continue
            except OSError:  # the terminal has gone
                break
        return None

    def process_message(self, message: Message) -> None:
        """Called on the input thread."""
        self._event_loop.call_soon_threadsafe(self._take_input, message)

    def _take_input(self, message: Message) -> None:
        if isinstance(message, events.MouseMove) and not message.button:
            if self._latest_hover is None:
                self._event_loop.call_later(HOVER_SECONDS, self._hand_on_hover)
            self._latest_hover = message
        else:
            self._hand_on_hover()  # it came first
            super().process_message(message)

    def _hand_on_hover(self) -> None:
        hover, self._latest_hover = self._latest_hover, None
        if hover:
            super().process_message(hover)

    def close(self) -> None:
        super().close()
        self._event_loop.remove_signal_handler(signal.SIGTSTP)
        self._event_loop.remove_signal_handler(signal.SIGCONT)
        if self._hang_ups:
            self._event_loop.remove_reader(self._hang_ups)
            self._hang_ups.close()
        if self.terminal.output:
            self.terminal.output.close()
        self._hang_ups = self.terminal.output = None

    def _hang_up(self) -> None:
        if self._hang_ups:
            self._event_loop.remove_reader(self._hang_ups)
        self._on_hang_up()

    def _stop(self) -> None:
        self.suspend_application_mode()
        os.kill(os.getpid(), signal.SIGTSTP)  # the kernel ignores it where there is no shell
        self._resume()

    def _take_terminal_again(self) -> None:
        """After SIGSTOP, the shell has put the terminal back in line mode."""
        if os.isatty(STDIN):  # a hang-up comes with a SIGCONT too
            self.suspend_application_mode()
            self._resume()

    def _resume(self) -> None:
        self.resume_application_mode()
        self.send_message(self.SignalResume())
