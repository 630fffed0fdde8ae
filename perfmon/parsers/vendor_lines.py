"""What the readers of vendors' saved logs share: lines in, intervals out, and never the whole file."""

import csv
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from perfmon.errors import PerfmonError
from perfmon.parsers.timestamps import parse_time
from perfmon.parsers.values import json_document
from perfmon.samples.devices import Gpus, Tiles

T = TypeVar("T")

DELIMITERS = ",;\t|"
MAX_DOCUMENT_CHARACTERS = 4 << 20
MAX_ROWS = 4096  # in one interval


class Line(NamedTuple):
    number: int
    text: str

    def time(self, text: str | None = None) -> float | None:
        """The time in the line, or in that part of it."""
        try:
            return parse_time(self.text if text is None else text)
        except PerfmonError as error:
            raise PerfmonError(f"line {self.number}: {error}") from error


@dataclass(frozen=True)
class Interval:
    reading: Gpus | Tiles
    time: float | None
    seconds: float  # its length, should the times not tell
    node: str | None = None
    damaged_line: int | None = None  # where the interval before this one could not be read


@dataclass(frozen=True)
class Row(Generic[T]):
    key: Hashable  # which device it is about
    value: T
    time: float | None


def rounds(rows: Iterable[Row[T] | None]) -> Iterator[tuple[list[T], float | None]]:
    """The values and the time of each interval. One ends where a device comes again, or at a None."""
    group: dict[Hashable, T] = {}
    time = None
    for row in rows:
        if group and (row is None or row.key in group):
            yield list(group.values()), time
            group = {}
        if row:
            time = time if group else row.time
            group[row.key] = row.value
            if len(group) > MAX_ROWS:
                raise PerfmonError(f"an interval has more than {MAX_ROWS} rows")
    if group:
        yield list(group.values()), time


def split(text: str, delimiter: str) -> list[str]:
    """The cells of a line. A spreadsheet that saw no columns in it has quoted it whole."""
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    if len(cells) == 1 and delimiter in cells[0]:
        cells = cells[0].split(delimiter)
    return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class Header:
    delimiter: str
    columns: list[str]
    normalise: Callable[[str], str]

    def rows(self, lines: Iterable[Line], rest: str | None = None) -> Iterator[tuple[Line, dict[str, str]]]:
        """Each line's cells by column; none for a header. Surplus cells belong to a last column `rest`."""
        width = len(self.columns)
        for line in lines:
            cells = split(line.text, self.delimiter)
            if all(self.normalise(cell) == column for cell, column in zip(cells, self.columns, strict=False)):
                cells = []
            elif any(cells[width:]):
                if self.columns[-1] != rest:
                    raise PerfmonError(
                        f"line {line.number} has {len(cells)} cells, but the header has {width}"
                    )
                cells[width - 1 :] = [self.delimiter.join(cells[width - 1 :])]
            yield line, dict(zip(self.columns, cells, strict=False))


def find_header(
    line: Line, normalise: Callable[[str], str], fits: Callable[[Sequence[str]], bool]
) -> Header | None:
    for delimiter in DELIMITERS:
        columns = [normalise(cell) for cell in split(line.text, delimiter)]
        while columns and not columns[-1]:
            columns.pop()
        if fits(columns):
            return Header(delimiter, columns, normalise)
    return None


def documents(lines: Iterable[Line]) -> Iterator[tuple[Line, Any, float | None]]:
    """Each JSON document, on one line or indented over many, with the time on a line before it.

    The document is None where one is damaged.
    """
    parts: list[str] = []
    size, time = 0, None
    for line in lines:
        text = line.text.rstrip()
        if not parts and (document := json_document(text)) is not None:
            yield line, document, time
            time = None
        elif text in ("{", "[") and (not parts or text == parts[0]):  # or the one before was cut short
            if parts:
                yield line, None, None
            parts, size = [text], 0
        elif parts:
            parts.append(text)
            size += len(text) + 1
            if size > MAX_DOCUMENT_CHARACTERS:
                raise PerfmonError(f"line {line.number}: a JSON object runs on for more than 4 MiB")
            if text[:1] in ("}", "]"):
                yield line, json_document("\n".join(parts)), time
                parts, time = [], None
        elif text.startswith("{"):
            yield line, None, None
        elif (stamp := line.time()) is not None:
            time = stamp
