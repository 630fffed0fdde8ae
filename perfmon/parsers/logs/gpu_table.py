"""The reader of every log that has a row for each GPU under a header."""

import re
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line, UnendedLine
from perfmon.parsers.logs.base import LogReader, NodeLog
from perfmon.parsers.logs.columns import UNKNOWN
from perfmon.parsers.logs.layout import Layout, NotARow
from perfmon.parsers.logs.notes import Flaw
from perfmon.parsers.logs.spaced import SPACE, spaced_cells
from perfmon.parsers.nvidia_smi import FIGURES
from perfmon.parsers.tables import DELIMITERS, find_header, is_blank, raw_cells, split, wrong_width
from perfmon.parsers.timestamps import UnclearTime
from perfmon.samples.devices import Gpu

# How a header or a row starts, where a tool was started again after another had stopped in mid-line.
_RESTART = re.compile(r"(?<=.)(timestamp,|index,|# ?(gpu|Date|Time) |\d{4}/\d\d/\d\d \d\d:)")
_VALUE = re.compile(rf'(^|[{DELIMITERS}])[ "]*\d+\b|": |\d:\d\d:\d\d')  # a figure as a cell, JSON or a time


class Table(NamedTuple):
    delimiter: str
    layout: Layout


class GpuTable(LogReader):
    """For a delimited table, a subclass need only give `tool`, `vendor`, `column` and `is_header`."""

    vendor: ClassVar[str] = "nvidia"

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._table: Table | None = None
        self._header = ""  # as written
        self._earlier: Table | None = None  # still in force until a row shows that a header was one
        self._fractions = self._percents = False
        self._last_row = 0  # its line

    def column(self, heading: str) -> str:
        """The name that nvidia-smi has for a column (see `layout.FIGURES`), or IGNORED, or UNKNOWN."""
        raise NotImplementedError

    def is_header(self, fields: Sequence[str], text: str) -> bool:
        """Whether a line whose cells have these names is this tool's header."""
        return not FIGURES.isdisjoint(fields)

    def completed(self, gpu: Gpu) -> Gpu:
        """With what the tool's figures imply."""
        return gpu

    def cells(self, text: str, table: Table) -> list[str]:
        if table.delimiter == SPACE:
            return spaced_cells(text, table.layout.fields)
        return raw_cells(text, table.delimiter)

    def find_table(self, line: Line) -> Table | None:
        """The table that the line is the header of."""
        if _VALUE.search(line.text):
            return None  # also a row that was cut short, with a header after it
        header = find_header(line, self.column, lambda fields: self.is_header(fields, line.text))
        if header is None:
            return None
        headings = split(line.text, header.delimiter)[: len(header.columns)]
        return Table(header.delimiter, Layout(header.columns, headings, self.vendor))

    def read(self, line: Line) -> bool:
        if self._table and self._read_row(self._table, line):
            self._earlier = None
            return True
        if is_blank(line.text):
            return False
        if self._read_header(line):
            return True
        if self._earlier and self._read_row(self._earlier, line):
            self._table, self._earlier, self._header = self._earlier, None, ""
            return True
        return self._read_restart(line)

    def finish(self) -> None:
        if self._fractions and not self._percents:
            self.log.notes.remark(
                "utilisation is never above 1, and is read in percent; multiply fractions by 100"
            )

    def start(self, table: Table) -> None:
        self._earlier, self._table = self._earlier or self._table, table

    def start_with_row(self, table: Table, line: Line) -> bool:
        """Start a table that has no header, if the line is a row of it."""
        is_row = self._read_row(table, line)
        if is_row:
            self.start(table)
        return is_row

    def _read_header(self, line: Line) -> bool:
        if line.text != self._header:
            table = self.find_table(line)
            if table is None:
                return False
            self.start(table)
            self._header = line.text
            self.log.notes.no_rows = f"there are no readings under the header in line {line.number}"
        self.log.saw_header()
        return True

    def _read_restart(self, line: Line) -> bool:
        restart = self._table and _RESTART.search(line.text)
        if not restart or not self._table:
            return False
        rest = type(line)(line.number, line.text[restart.start() :])
        if not (self._read_row(self._table, rest) or self._read_header(rest)):
            return False
        self.log.notes.count(Flaw.CUT, line.number, line.text[: restart.start()])
        return True

    def _read_row(self, table: Table, line: Line) -> bool:
        layout = table.layout
        cells = self.cells(line.text, table)
        if len(cells) == layout.width - 1:
            cells = self._with_time(layout, line, cells)
        if len(cells) != layout.width and not self._has_empty_surplus(line, cells, layout.width):
            return False
        if isinstance(line, UnendedLine) and layout.ends_early(cells):
            self.log.notes.count(Flaw.CUT, line.number, line.text)
            return True
        try:
            time = layout.time(cells)
            gpus = self._gpus(line, layout, cells, time is not None)
        except NotARow as reason:
            self._refuse(line, f"line {line.number}: {reason}")
            return False
        except UnclearTime as error:
            raise PerfmonError(f"line {line.number}: {error}") from error
        if not layout.last_rows:
            self._note_columns(layout, cells)
        elif layout.lost_its_unit(cells):
            self.log.notes.count(Flaw.CUT, line.number, line.text)
            layout.last_rows.clear()  # should the rows that follow have none either, they are whole
            return True
        layout.last_rows.append(cells)
        self._last_row = line.number
        host = layout.host(cells)
        for gpu in gpus:
            if layout.is_numbered:
                self.log.add(line, gpu, time, host)
            else:
                self.log.add_unnumbered(line, gpu, time, host)
        return True

    def _with_time(self, layout: Layout, line: Line, cells: list[str]) -> list[str]:
        """In a loop, `echo "$(date),$rows"` gives a time only to the first GPU's row."""
        if layout.fields[0] not in ("timestamp", "time") or not cells or layout.may_be_time(cells[0]):
            return cells
        if self.log.stamp:
            return [self.log.stamp.text, *cells]
        follows_row = layout.last_rows and line.number == self._last_row + 1
        if not follows_row or isinstance(line, UnendedLine):
            return cells
        whole = [layout.last_rows[-1][0], *cells]
        return cells if any(figures.read(whole)[1] for figures in layout.figures.values()) else whole

    def _has_empty_surplus(self, line: Line, cells: Sequence[str], width: int) -> bool:
        if len(cells) > width and not "".join(cells[width:]).strip():
            return True
        if len(cells) > 1:
            self._refuse(line, wrong_width(line, len(cells), width))
        return False

    def _gpus(self, line: Line, layout: Layout, cells: Sequence[str], is_timed: bool) -> list[Gpu]:
        gpus = []
        for index, figures in layout.figures.items():
            values, bad = figures.read(cells)
            # With no time to tell it by, a job's own line of as many cells must not pass for a row.
            if bad and (not is_timed or len(bad) == len(values)):
                raise NotARow(f"'{cells[bad[0]].strip()[:40]}' is no value for {layout.headings[bad[0]]}")
            if not (is_timed or layout.is_numbered) and is_blank(line.text):
                raise NotARow("it is empty")
            gpu = layout.gpu(cells, values, index)
            for at in bad:
                self.log.notes.count(
                    Flaw.BAD_VALUE, line.number, f"'{cells[at].strip()}' for {layout.headings[at]}"
                )
            if gpu.sm_percent and not self._percents:
                self._percents = gpu.sm_percent > 1
                self._fractions = self._fractions or gpu.sm_percent < 1
            gpus.append(self.completed(gpu))
        return gpus

    def _note_columns(self, layout: Layout, cells: Sequence[str]) -> None:
        self.log.driver = layout.driver(cells)
        for field, heading in zip(layout.fields, layout.headings, strict=True):
            if field == UNKNOWN:
                self.log.notes.unknown_column(heading)

    def _refuse(self, line: Line, reason: str) -> None:
        """Should no line be a row, the first that looks like one tells why."""
        if self.log.notes.refusal is None and line.text.lstrip(' "')[:1].isdigit():
            self.log.notes.refusal = reason
