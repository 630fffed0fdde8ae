"""The base of every enum whose members appear in JSON and in recordings."""

from enum import Enum


class Word(str, Enum):
    """Prints, compares and serialises as its value, as `enum.StrEnum` does from Python 3.11."""

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return repr(self.value)
