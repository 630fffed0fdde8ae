"""What a log held that was not read as it stood, gathered into one note."""

from dataclasses import dataclass
from enum import Enum

from perfmon.parsers.job_output import Line
from perfmon.text import clip, plain

MOST_NAMED_COLUMNS = 5
MOST_REMARKS = 5


class Flaw(Enum):
    """Something that is counted. Its value is its part of the note."""

    SKIPPED = "skipped {count} line{s} with no reading"
    CUT = "left out {count} row{s} cut short"
    BAD_VALUE = "{count} value{s} not understood"
    UNPLACED = "left out {count} interval{s} whose rows name no GPU and are too few or too many to be placed"
    MATCHED = "placed the rows of {count} short interval{s} by their GPUs' names and memory"
    DEVICE_MISSING = "a device has no row in {count} interval{s}"
    CLOCK_BACK = "the clock steps back {count} time{s}, as if logs were joined, and is read as going on"


@dataclass
class _Tally:
    count: int
    line: int  # the first
    example: str


class Notes:
    def __init__(self) -> None:
        # Should there be no readings: what is wrong with the first row, or what stood in place of rows.
        self.refusal: str | None = None
        self.no_rows: str | None = None
        self._tallies: dict[Flaw, _Tally] = {}
        self._columns: dict[str, None] = {}
        self._remarks: dict[str, None] = {}

    def count(self, flaw: Flaw, line: int, example: str = "") -> None:
        if flaw not in self._tallies:
            self._tallies[flaw] = _Tally(0, line, example)
        self._tallies[flaw].count += 1

    def skip(self, line: Line) -> None:
        self.count(Flaw.SKIPPED, line.number, line.text)

    def unknown_column(self, heading: str) -> None:
        self._columns[clip(heading, 30)] = None

    def remark(self, text: str) -> None:
        if len(self._remarks) < MOST_REMARKS:
            self._remarks[text] = None

    def text(self) -> str | None:
        """One line, or None for a log that was read whole."""
        parts = list(self._remarks)
        if self._columns:
            names = [f"'{name}'" for name in self._columns]
            more = len(names) - MOST_NAMED_COLUMNS
            listed = ", ".join(names[:MOST_NAMED_COLUMNS]) + (f" and {more} more" if more > 0 else "")
            parts.append(f"columns not understood: {listed}")
        parts += [_describe(flaw, self._tallies[flaw]) for flaw in Flaw if flaw in self._tallies]
        return plain("; ".join(parts)) or None


def _describe(flaw: Flaw, tally: _Tally) -> str:
    several = tally.count > 1
    what = flaw.value.format(count=f"{tally.count:,}", s="s" if several else "")
    where = f"first at line {tally.line}" if several else f"line {tally.line}"
    example = f": {clip(' '.join(tally.example.split()), 50)}" if tally.example else ""
    return f"{what} ({where}{example})"
