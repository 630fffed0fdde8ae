"""How a quiz is going, from one question to the next."""

from dataclasses import dataclass, field
from enum import Enum


class Mark(Enum):
    """Its value is the points that it earns."""

    RIGHT = 1.0
    PARTLY = 0.5
    WRONG = 0.0


@dataclass
class Score:
    questions: int = 1
    marks: list[Mark] = field(default_factory=list)
    wants_next: bool = False  # the learner left the screen for the next question, and not to quit

    @property
    def has_more(self) -> bool:
        return len(self.marks) < self.questions

    def in_words(self) -> str:
        return f"{sum(mark.value for mark in self.marks):g} of {len(self.marks)}"
