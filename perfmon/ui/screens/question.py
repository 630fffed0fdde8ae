"""The quiz's question."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from perfmon.ui.quiz import ANSWERS
from perfmon.ui.widgets.lines import content_of


class QuestionScreen(ModalScreen[str]):
    """Its result is the cause that was picked."""

    AUTO_FOCUS = "OptionList"
    BINDINGS = [Binding("escape,backspace", "dismiss")]

    def compose(self) -> ComposeResult:
        options = [
            Option(content_of([(f"{cause:20}", "bold"), (meaning, "")]), id=str(cause))
            for cause, meaning in ANSWERS.items()
        ]
        answers = OptionList(*options, classes="dialog")
        answers.border_title = "What limits this run?"
        answers.border_subtitle = "enter or a click answers · esc looks again"
        yield answers

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_id)
