"""A saved log is often a job's whole output: numbered lines, which a launcher may have labelled."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from perfmon.errors import PerfmonError
from perfmon.parsers.timestamps import parse_time
from perfmon.parsers.values import without_colours

_LABEL = re.compile(
    r"\"? {0,5}(\d{1,6}):(?: |$)"  # srun -l
    r"|\[[^\s,]{1,60},(\d{1,6})\]<std(?:out|err)>: ?"  # mpirun --tag-output
    r"|\[(?:default|rank)(\d{1,6})\]: ?"  # torchrun --tee
    r"|\[(\d{1,6})\](?: |$)(?![^|]{1,80}\| *\S+ ?['°]C)"  # mpiexec -l, and not a row of gpustat's
    r"|([A-Za-z][\w.-]{0,62}): "  # pdsh and clush
)


class Line(NamedTuple):
    number: int
    text: str

    def time(self, text: str | None = None) -> float | None:
        """The time in the line, or in that part of it."""
        try:
            return parse_time(self.text if text is None else text)
        except PerfmonError as error:
            raise PerfmonError(f"line {self.number}: {error}") from error


class UnendedLine(Line):
    """A file's last line, if it has no line end: its writer may have been stopped in the middle of it."""


def make_line(number: int, text: str) -> Line:
    """From a line with its end, and with the colours and fixed spaces that a paste leaves."""
    if "\x1b" in text:
        text = without_colours(text)
    text = text.replace("\xa0", " ")
    return Line(number, text[:-1]) if text[-1:] == "\n" else UnendedLine(number, text)


def split_label(line: Line) -> tuple[str | None, Line]:
    """The task's number or the host's name that may stand before a line, and the line without it."""
    label = _LABEL.match(line.text)
    if label is None:
        return None, line
    quote = '"' if label[0].startswith('"') else ""  # of a spreadsheet's first cell
    return label[label.lastindex or 0], type(line)(line.number, quote + line.text[label.end() :])


def unlabelled_lines(text: str) -> Iterator[Line]:
    """The lines of a whole text, without the numbers of tasks."""
    for number, raw in enumerate(text.splitlines(keepends=True), 1):
        line = make_line(number, re.sub(r"\r\n?$", "\n", raw))
        label, rest = split_label(line)
        yield rest if label and label.isdecimal() else line
