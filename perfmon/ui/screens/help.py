"""The help: every key of the keymap, and every figure of the glossary."""

from collections.abc import Iterable, Mapping

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from perfmon.ui.glossary import GLOSSARY
from perfmon.ui.keys import KEYMAP
from perfmon.ui.lines import Line
from perfmon.ui.panels.pages import fact
from perfmon.ui.screens.views import WIDE
from perfmon.ui.widgets.lines import content_of

MOUSE = (
    ("a row", "a click chooses it, and another opens it"),
    ("a column", "a click on its header sorts by it"),
    ("the timeline", "a click goes to that moment, as does a drag on the scrubber"),
    ("a figure", "rest the pointer on it for its meaning"),
    ("text", "hold Shift to select it"),
)
Sections = Mapping[str, Iterable[tuple[str, str]]]


class HelpScreen(ModalScreen[None]):
    AUTO_FOCUS = "VerticalScroll"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]
    BINDINGS = [Binding("escape,backspace,enter", "dismiss")]

    def compose(self) -> ComposeResult:
        keys = [(self._keys_of(binding), binding.tooltip) for binding in KEYMAP]
        figures = {name: [(term.name, term.meaning) for term in terms] for name, terms in GLOSSARY.items()}
        with VerticalScroll(classes="dialog") as page, Container():
            page.border_title, page.border_subtitle = "Help", "↑ ↓ scroll · esc closes"
            yield self._column({"Keys": keys, "Mouse": MOUSE})
            yield self._column(figures)

    def _keys_of(self, binding: Binding) -> str:
        return " ".join(self.app.get_key_display(each) for each in Binding.make_bindings([binding]))

    def _column(self, sections: Sections) -> Static:
        width = self.app.size.width
        room = (width // 2 if width >= WIDE else width) - 4
        lines: list[Line] = []
        for heading, rows in sections.items():
            lines.append([(heading, "bold")])
            lines += [line for name, meaning in rows for line in fact(name, meaning, room, "accent")]
            lines.append([])
        return Static(Content("\n").join(map(content_of, lines)))
