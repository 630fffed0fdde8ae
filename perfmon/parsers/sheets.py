"""A profile's table, which is small enough to read whole, and whose every figure must be understood."""

import math
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from perfmon.errors import PerfmonError
from perfmon.parsers import job_output
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.tables import MISSING, Header, find_header, is_blank, split
from perfmon.text import clip

HEADER_WITHIN_LINES = 10_000
MOST_LINES_IN_A_CELL = 20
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


def read_sheet(
    text: str, is_header: Callable[[Sequence[str]], bool], notes: Notes | None = None
) -> Sheet | None:
    """The table under the first line whose keys satisfy `is_header`, or None if there is no such line.

    The file's other lines are counted in `notes`.
    """
    lines = job_output.unlabelled_lines(text)
    above: list[job_output.Line] = []
    for line in islice(lines, HEADER_WITHIN_LINES):
        is_row = line.text[:1].isdigit()  # as is the usual line of a file that is none of ours
        header = None if is_row else find_header(line, key, lambda keys: len(keys) > 1 and is_header(keys))
        if header is None:
            above.append(line)
            continue
        notes = notes or Notes()
        for skipped in above:
            if not is_blank(skipped.text):
                notes.skip(skipped)
        names = dict(zip(header.columns, split(line.text, header.delimiter), strict=False))
        return Sheet(names, list(_rows(header, _with_quoted_line_ends(lines), notes)))
    return None


def _rows(header: Header, lines: Iterable[job_output.Line], notes: Notes) -> Iterator[Line]:
    """A line with no figure in it is a note, a header again or a job's own output."""
    for line in lines:
        filled = [cell for cell in split(line.text, header.delimiter) if cell]
        if not any(_marks(_bare(cell)) and re.search(r"\d", cell) for cell in filled):
            if not is_blank(line.text) and not set(map(key, filled)) <= set(header.columns):
                notes.skip(line)
            continue
        cells = header.cells(line)
        if isinstance(line, job_output.UnendedLine) and len(cells) < len(set(header.columns) - {""}):
            raise PerfmonError(
                f"cut short: expected {len(header.columns)} cells in the last line, found {len(cells)}"
            )
        if len(filled) > 1 and key(filled[0]) not in SUMMARY_ROWS:
            yield Line(line.number, dict.fromkeys(header.columns, "") | cells)
        else:
            notes.skip(line)


def _with_quoted_line_ends(lines: Iterator[job_output.Line]) -> Iterator[job_output.Line]:
    """Joins the lines of a cell that has several. A stray quotation mark joins nothing."""
    waiting = deque(lines)
    while waiting:
        line = waiting.popleft()
        if line.text.count('"') % 2:
            following = list(islice(waiting, MOST_LINES_IN_A_CELL))
            closing = next((at for at, later in enumerate(following) if later.text.count('"') % 2), None)
            if closing is not None:
                parts = [line, *(waiting.popleft() for _ in range(closing + 1))]
                line = type(parts[-1])(parts[-1].number, "\n".join(part.text for part in parts))
        yield line


def is_plausible(figure: float) -> bool:
    """Whether it is 0 or more, and of a size that no sum or ratio overflows."""
    return figure == 0 or 1 / LARGEST < figure < LARGEST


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
        if value > 0 and not is_plausible(value):
            raise PerfmonError(f"line {line}: {clip(cell, 30)} is too large or too small to be real")
        if not is_plausible(value):
            raise PerfmonError(f"line {line}: expected a number of 0 or more, found '{clip(cell, 30)}'")
        return value


def _bare(cell: str) -> str:
    return _GROUPING.sub("", unicodedata.normalize("NFKC", cell[:100]).lstrip("'").removesuffix("%").strip())


def _marks(bare: str) -> list[str]:
    """The decimal marks with which this is a number."""
    return [mark for mark, form in _FORMS.items() if form.fullmatch(bare)]
