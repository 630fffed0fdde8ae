"""Loads Textual. From a network file system that can take seconds, so the figures are printed meanwhile."""

import asyncio
import contextlib
import importlib
import shutil
import sys
import threading
import time

from perfmon.ui.printout import printout
from perfmon.ui.session import Session

ENTER_SCREEN, LEAVE_SCREEN, CLEAR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H\x1b[J"
PATIENCE_SECONDS = 1.0  # a shorter wait is not worth a screen that is replaced at once


class Loading:
    def __init__(self, session: Session) -> None:
        self.is_on_screen = False
        self._session = session

    async def run(self) -> None:
        has_readings, playback = asyncio.Event(), self._session.playback
        playback.on_frame = has_readings.set
        # Not on an executor, whose threads hold up the exit: the file system may never answer.
        loader = threading.Thread(target=importlib.import_module, args=["perfmon.ui.app"], daemon=True)
        loader.start()
        patience_ends = time.monotonic() + PATIENCE_SECONDS
        while loader.is_alive():
            await asyncio.sleep(0.01)
            if has_readings.is_set() and time.monotonic() > patience_ends:
                has_readings.clear()
                self._print_figures()

    def _print_figures(self) -> None:
        frame = self._session.frame()
        if not frame:
            return
        width, height = shutil.get_terminal_size()
        lines = printout(frame.snapshot, width, ascii_only=self._session.choices.ascii_only).splitlines()
        start = CLEAR if self.is_on_screen else ENTER_SCREEN + CLEAR
        self.is_on_screen = True
        write_to_terminal(start + "\n".join([*lines[: height - 1], "Loading the dashboard..."]))

    def leave_screen(self) -> None:
        if self.is_on_screen:
            write_to_terminal(LEAVE_SCREEN)


def write_to_terminal(text: str) -> None:
    """Past `sys.stdout`, where text left over from a terminal that has gone would fail the exit."""
    with contextlib.suppress(OSError), open(sys.stdout.fileno(), "wb", closefd=False) as terminal:
        terminal.write(text.encode(errors="replace"))
