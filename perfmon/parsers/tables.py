"""Delimited tables, as tools write them and as spreadsheets save them again. Logs and profiles share this."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line

DELIMITERS = ",;\t|"
LONGEST_HEADER = 65_536  # characters
# What tools and spreadsheets write for a figure that they do not have.
MISSING = frozenset({"", "-", "--", "---", "–", "—", "n/a", "#n/a", "na", "nan", "-nan", "none", "null"})


def raw_cells(text: str, delimiter: str) -> list[str]:
    """A line's cells, with the spaces around them. A spreadsheet that saw no columns has quoted it whole."""
    if '"' not in text:
        return text.split(delimiter)
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    if len(cells) == 1:
        return cells[0].split(delimiter)
    return cells


def split(text: str, delimiter: str) -> list[str]:
    """The cells of a line."""
    return [cell.strip() for cell in raw_cells(text, delimiter)] if text else []


def is_blank(text: str) -> bool:
    """Also of a spreadsheet's empty row."""
    return not text.strip(DELIMITERS + ' "\0\x1a\ufeff')


def wrong_width(line: Line, cells: int, width: int) -> str:
    return f"line {line.number} has {cells} cells, but the header has {width}"


@dataclass(frozen=True)
class Header:
    delimiter: str
    columns: list[str]
    normalise: Callable[[str], str]

    def cells(self, line: Line, rest: str | None = None) -> dict[str, str]:
        """By column; none for the header again. Surplus cells belong to a last column `rest`."""
        cells, width = split(line.text, self.delimiter), len(self.columns)
        if all(self.normalise(cell) == column for cell, column in zip(cells, self.columns, strict=False)):
            return {}
        if any(cells[width:]):
            if self.columns[-1] != rest:
                raise PerfmonError(wrong_width(line, len(cells), width))
            cells[width - 1 :] = [self.delimiter.join(cells[width - 1 :])]
        return dict(zip(self.columns, cells, strict=False))

    def rows(self, lines: Iterable[Line], rest: str | None = None) -> Iterator[tuple[Line, dict[str, str]]]:
        """Each line, with its cells."""
        return ((line, self.cells(line, rest)) for line in lines)


def find_header(
    line: Line, normalise: Callable[[str], str], fits: Callable[[Sequence[str]], bool]
) -> Header | None:
    """The line as a header, if its normalised names fit with one of the delimiters."""
    text = line.text[:LONGEST_HEADER]
    present = [delimiter for delimiter in DELIMITERS if delimiter in text]
    for delimiter in sorted(present, key=text.count, reverse=True) or [","]:
        columns = [normalise(cell) for cell in split(text, delimiter)]
        while columns and not columns[-1]:
            columns.pop()
        if fits(columns):
            return Header(delimiter, columns, normalise)
    return None
