"""Keeps the terminal showing what the controls draw. It needs no Textual, so it can start before it."""

import asyncio
import os
from collections.abc import Callable

from perfmon._retired.ui.controls import Controls
from perfmon._retired.ui.palette import LOOKS, count_colours, escape_code
from perfmon._retired.ui.patches import Patcher
from perfmon._retired.ui.tty import Tty
from perfmon.text import to_ascii
from perfmon.ui.lines import Line


class Display:
    def __init__(self, controls: Controls) -> None:
        self.controls = controls
        self.colours = count_colours(os.environ)
        self.lines: list[Line] = []
        self.failure: Exception | None = None
        self.has_figures, self.closed = asyncio.Event(), asyncio.Event()
        self.tty = Tty(self.repaint, self.closed.set)
        self._patcher = Patcher({name: escape_code(look, self.colours) for name, look in LOOKS.items()})
        self._due = False
        controls.on_change = self.repaint

    def fail(self, error: Exception) -> None:
        """Leave the screen first. The command then reports it as it does any other failure."""
        self.failure = self.failure or error
        self.closed.set()

    def attempt(self, action: Callable[..., None], *arguments: object) -> None:
        try:
            action(*arguments)
        except Exception as error:  # the event loop would only log it, onto our screen
            self.fail(error)

    def repaint(self, whole: bool = False) -> None:
        """Soon, and once for all that ask meanwhile."""
        if whole:
            self._patcher.forget()
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self.attempt, self._paint)

    def _paint(self) -> None:
        self._due = False
        if not self.tty.is_ready():
            return
        self.lines = self.controls.draw(*self.tty.size)
        if self.controls.choices.ascii_only:
            self.lines = [[(to_ascii(words), style) for words, style in line] for line in self.lines]
        if patch := self._patcher.patch(self.lines):
            self.tty.write(patch)
        if not self.has_figures.is_set() and self.controls.frame:
            self.has_figures.set()
