"""The CSV of `nvidia-smi --query-gpu`: with its own header, with one of the user's, or with none."""

import re
from collections.abc import Sequence

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.base import NodeLog
from perfmon.parsers.logs.columns import IGNORED, column_name, guess_columns, named_columns
from perfmon.parsers.logs.gpu_table import GpuTable, Table
from perfmon.parsers.logs.layout import Layout
from perfmon.parsers.nvidia_smi import FIGURES, field_name
from perfmon.parsers.tables import DELIMITERS, is_blank, split
from perfmon.parsers.values import number

ADVICE = "add the header line, or name them as in --columns timestamp,index,utilization.gpu"
PROCESS_LIST = "it lists processes, as --query-compute-apps does; log the GPUs with --query-gpu or pmon"

_QUERY = re.compile(r"""--query-gpu[= ]["']?([\w.,]+)""")
_TIMESTAMP = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d")


class NvidiaQuery(GpuTable):
    tool = "nvidia-smi"
    takes_columns = True

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._has_table = False
        self._queried: list[str] = []  # the fields in a command line above

    def column(self, heading: str) -> str:
        return column_name(heading)

    def is_header(self, fields: Sequence[str], text: str) -> bool:
        """Names such as `power` and `temp` make a GPU's table only with some other sign of one."""
        if FIGURES.isdisjoint(fields) or "--query-gpu" in text:
            return False
        if "tileid" in text.lower():  # xpu-smi's rows for one GPU's tiles would pass for intervals
            return False
        has_own_name = any(
            field_name(cell) in FIGURES for cell in re.split(f"[{DELIMITERS}]", text.replace('"', ""))
        )
        if has_own_name or len(fields) == 1:
            return has_own_name
        return "gpu" in text.lower() or {"utilization.gpu", "memory.used"} <= set(fields)

    def find_table(self, line: Line) -> Table | None:
        table = super().find_table(line)
        if table and "used_gpu_memory" in map(field_name, table.layout.headings):
            self.log.notes.refusal = PROCESS_LIST
            return None
        if table and self.log.columns:
            return self._named(self.log.columns, line, table.layout.headings) or self._refuse_count(line)
        return table

    def start(self, table: Table) -> None:
        super().start(table)
        self._has_table = True

    def read(self, line: Line) -> bool:
        if super().read(line):
            return True
        if query := _QUERY.search(line.text):
            self._queried = query[1].split(",")
        elif not self._has_table and not is_blank(line.text) and (table := self._without_header(line)):
            self.start(table)
            return super().read(line) or self._is_own_header(line)
        return False

    def _without_header(self, line: Line) -> Table | None:
        if self.log.columns:
            cells = split(line.text, _delimiter(line))
            if len(cells) > 1 or number(line.text) is not None:
                self.log.notes.no_rows = self.log.notes.no_rows or self._miscount(line)
            return self._named(self.log.columns, line)
        is_query = not FIGURES.isdisjoint(map(column_name, self._queried))
        if is_query and re.search(r"\d", line.text) and (table := self._named(self._queried, line)):
            return table
        return self._guessed(line)

    def _named(self, names: Sequence[str], line: Line, headings: Sequence[str] = ()) -> Table | None:
        """A name with no unit takes that of the file's own heading."""
        fields, delimiter = named_columns(names), _delimiter(line)
        cells = split(line.text, delimiter)
        if len(cells) < len(names) or any(cells[len(names) :]):
            return None
        units = [f"{name} {heading}" for name, heading in zip(names, headings, strict=False)]
        return Table(delimiter, Layout(fields, units or names, self.vendor))

    def _guessed(self, line: Line) -> Table | None:
        delimiter = _delimiter(line)
        cells = split(line.text, delimiter)
        fields = guess_columns(cells)
        if fields is None:
            is_figures = len(cells) > 1 and all(number(cell) is not None for cell in cells)
            if (is_figures and line.number == 1) or (len(cells) > 1 and _TIMESTAMP.match(line.text)):
                reason = (
                    f"line {line.number} has no header above it and no units to tell its columns by; {ADVICE}"
                )
                self.log.notes.no_rows = self.log.notes.no_rows or reason
            return None
        names = ",".join(field or IGNORED for field in fields)
        self.log.notes.remark(
            f"no header: its columns are guessed to be {names} (--columns can correct that)"
        )
        return Table(delimiter, Layout(fields, fields, self.vendor))

    def _is_own_header(self, line: Line) -> bool:
        """Whether it is the header, of names not understood, that `--columns` stands in for."""
        return bool(self.log.columns) and not re.search(r"(^|[,;\t|])\s*\d", line.text)

    def _miscount(self, line: Line) -> str:
        cells = len(split(line.text, _delimiter(line)))
        return f"line {line.number} has {cells} cells, but --columns names {len(self.log.columns or ())}"

    def _refuse_count(self, line: Line) -> Table:
        raise PerfmonError(self._miscount(line))


def _delimiter(line: Line) -> str:
    """A comma is the last choice, since it may be a decimal mark."""
    return next((delimiter for delimiter in "\t;|" if delimiter in line.text), ",")
