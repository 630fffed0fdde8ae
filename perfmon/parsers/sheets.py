"""Delimited tables as tools write them and as spreadsheets save them again."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from perfmon.errors import PerfmonError
from perfmon.text import clip

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
MISSING = frozenset({"", "-", "--", "---", "–", "—", "n/a", "#n/a", "na", "nan", "-nan", "none", "null"})
SUMMARY_ROWS = frozenset({"total", "totals", "grandtotal", "sum", "average", "mean"})
LARGEST = 1e30

_GROUPING = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FORMS = {
    ".": re.compile(r"\+?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(e[-+]?\d+)?", re.I),
    ",": re.compile(r"\+?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[-+]?\d+)?", re.I),
}


def key(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


@dataclass(frozen=True)
class Line:
    number: int
    cells: dict[str, str]  # by the key of the column's name

    def text(self, *columns: str) -> str:
        """The cell in the first of these columns that the table has."""
        return next((self.cells[column] for column in columns if column in self.cells), "")


@dataclass(frozen=True)
class Sheet:
    names: dict[str, str]  # as written, by key
    lines: list[Line]


def read_sheet(text: str, is_header: Callable[[Sequence[str]], bool]) -> Sheet | None:
    """The table under the first line whose keys satisfy `is_header`, or None if there is no such line."""
    stream = io.StringIO(text, newline=None)
    for number in range(1, HEADER_WITHIN_LINES + 1):
        line = stream.readline()
        for delimiter in DELIMITERS:
            names = next(csv.reader([line[:65536].replace("\0", "")], delimiter=delimiter), [])
            if len(names) > 1 and is_header([key(name) for name in names]):
                return _read_lines(stream, delimiter, names, number, text.endswith(("\n", "\r")))
    return None


def _read_lines(stream: Iterable[str], delimiter: str, names: list[str], above: int, whole: bool) -> Sheet:
    keys = [key(name) for name in names]
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    lines = []
    cells = names
    try:
        for cells in reader:
            number = above + reader.line_num
            if any(cell.strip() for cell in cells[len(keys) :]):
                raise PerfmonError(f"line {number} has {len(cells)} cells, but the header has {len(keys)}")
            filled = [cell for cell in cells if cell.strip()]
            is_note = len(filled) < 2 or key(filled[0]) in SUMMARY_ROWS
            if not is_note and [key(cell) for cell in cells] != keys:
                padded = [cell.strip() for cell in cells] + [""] * len(keys)
                lines.append(Line(number, dict(zip(keys, padded, strict=False))))
    except csv.Error as error:
        raise PerfmonError(f"line {above + reader.line_num} is not a row of a table: {error}") from error
    if not whole and len(cells) < sum(map(bool, keys)) and any(cell[:1].isdigit() for cell in cells):
        raise PerfmonError(f"cut short: expected {len(keys)} cells in the last line, found {len(cells)}")
    return Sheet({key(name): name.strip() for name in names}, lines)


class Numbers:
    """Reads figures that are not negative. The file's other figures tell what 1,234 means."""

    def __init__(self, cells: Iterable[str]) -> None:
        marks = [_marks(_bare(cell)) for cell in cells if "," in cell or "." in cell]
        self._marks = {found[0] for found in marks if len(found) == 1}

    def read(self, cell: str, line: int) -> float | None:
        if cell.lower() in MISSING:
            return None
        bare = _bare(cell)
        marks = _marks(bare)
        if _AMBIGUOUS.fullmatch(bare):
            if len(self._marks) != 1:
                raise PerfmonError(
                    f"line {line}: {cell} may hold a decimal mark or a thousands separator; "
                    "save the file with no thousands separators"
                )
            marks = list(self._marks)
        try:
            value = float(bare.replace("," if marks[0] == "." else ".", "").replace(",", "."))
        except (IndexError, ValueError):
            value = math.nan
        if not value < LARGEST:
            raise PerfmonError(f"line {line}: expected a number of 0 or more, found '{clip(cell, 30)}'")
        return value


def _bare(cell: str) -> str:
    return _GROUPING.sub("", unicodedata.normalize("NFKC", cell[:100]).lstrip("'").removesuffix("%").strip())


def _marks(bare: str) -> list[str]:
    """The decimal marks with which this is a number."""
    return [mark for mark, form in _FORMS.items() if form.fullmatch(bare)]
