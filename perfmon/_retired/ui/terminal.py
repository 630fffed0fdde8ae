"""Our Textual driver, and the only module that leans on Textual's internals.

The stock driver spins when the terminal goes away, blocks the event loop when the terminal stops
reading, crashes on input that is not UTF-8, and reports every move of the mouse. This one joins
Textual to a `Tty` that is already showing the dashboard.
"""

import asyncio
from collections.abc import Iterable

from textual import events
from textual._xterm_parser import XTermParser
from textual.driver import Driver
from textual.geometry import Size
from textual.message import Message

from perfmon._retired.ui.display import Display

ESCAPE_SECONDS = 0.11


def driver_for(display: Display) -> type[Driver]:
    """Textual takes a class, and makes the driver itself."""
    tty, parser = display.tty, XTermParser()

    class TerminalDriver(Driver):
        def start_application_mode(self) -> None:
            tty.listen(self._take, self._report_size)

        def write(self, data: str) -> None:
            tty.write(data)
            display.repaint(whole=True)  # the patches must start afresh after Textual's own painting

        def disable_input(self) -> None:
            pass

        def stop_application_mode(self) -> None:
            tty.leave()  # Textual prints a crash next

        def _report_size(self) -> None:
            self.send_message(events.Resize(Size(*tty.size), Size(*tty.size)))

        def _take(self, typed: str) -> None:
            self._pass_on(parser.feed(typed))
            if "\x1b" in typed:  # alone it is the Escape key, which only time can tell
                asyncio.get_running_loop().call_later(ESCAPE_SECONDS, lambda: self._pass_on(parser.tick()))

        def _pass_on(self, messages: Iterable[Message]) -> None:
            for message in messages:
                if not isinstance(message, events.MouseMove) or message.button:
                    self.process_message(message)

    return TerminalDriver
