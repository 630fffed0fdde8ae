"""The CSV of `nvidia-smi --query-gpu`: with its own header, with one of the user's, or with none."""

import re
from collections.abc import Sequence

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.base import NodeLog
from perfmon.parsers.logs.columns import UNKNOWN, column_name, named_columns
from perfmon.parsers.logs.gpu_table import GpuTable, Table
from perfmon.parsers.logs.headerless import NVIDIA_TIMESTAMP, guess_columns
from perfmon.parsers.logs.layout import Layout
from perfmon.parsers.logs.nvidia_monitors import monitor_header
from perfmon.parsers.logs.spaced import SPACE, spaced_cells, spaced_headings, spaced_words
from perfmon.parsers.nvidia_smi import FIGURES, field_name
from perfmon.parsers.tables import DELIMITERS, is_blank, split
from perfmon.parsers.values import number

NAME_THEM = "add the header line, or name them as in --columns timestamp,index,utilization.gpu"
PROCESS_LIST = "it lists processes, as --query-compute-apps does; log the GPUs with --query-gpu or pmon"

_QUERY = re.compile(r"""--query-gpu[= ]["']?([\w.,]+)""")
_SHELL = re.compile(r"^\++ |--query-gpu|=|\$ ")  # in a command that names the fields, and in no header
_MAY_BE_SPACED_HEADER = re.compile(r"[# ]*[A-Za-z][\w .%°/()\[\]-]{4,500}(?<![.])")
_STARTS_WITH_DIGIT = re.compile(rf"(^|[{DELIMITERS}])[\s\"]*\d")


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
        if FIGURES.isdisjoint(fields) or _SHELL.search(text):
            return False
        if "tileid" in text.lower():  # xpu-smi's rows for one GPU's tiles would pass for intervals
            return False
        headings = re.split(f"[{DELIMITERS}]", text.replace('"', ""))
        if not FIGURES.isdisjoint(map(field_name, headings)):
            return True
        if len(fields) == 1 or (self._has_table and UNKNOWN in fields):  # more likely a job's own table
            return False
        return "gpu" in text.lower() or {"utilization.gpu", "memory.used"} <= set(fields)

    def find_table(self, line: Line) -> Table | None:
        table = super().find_table(line)
        if table is None or table.layout.width == 1:
            if spaced := self._spaced_table(line):
                return spaced
            if table is None:
                return None
        if "used_gpu_memory" in map(field_name, table.layout.headings):
            self.log.notes.refusal = PROCESS_LIST
            return None
        if self.log.columns:
            table = self._named(self.log.columns, line, table.layout.headings)
            if table is None:
                raise PerfmonError(self._miscount(line))
        self._has_table = True
        return table

    def _spaced_table(self, line: Line) -> Table | None:
        """Any line of words could be its header, so it must name a GPU's utilisation, and little else."""
        text = line.text
        has_other_table = self._has_table and self._table and self._table.delimiter != SPACE
        if has_other_table or self.log.columns or not _MAY_BE_SPACED_HEADER.fullmatch(text):
            return None
        if monitor_header(line) or "sclk" in text.lower():  # those of dmon, pmon and rocm-smi
            return None
        choices = (spaced_words(text), spaced_headings(text))
        headings = min(choices, key=lambda names: [*map(column_name, names)].count(UNKNOWN))
        fields = [column_name(heading) for heading in headings]
        is_title = len(fields) < 3 and {"timestamp", "time"}.isdisjoint(fields)
        if "utilization.gpu" not in fields or is_title or 3 * fields.count(UNKNOWN) >= len(fields):
            return None
        if "gpu" not in text.lower() and "memory.used" not in fields:
            return None
        return Table(SPACE, Layout(fields, headings, self.vendor))

    def has_learnt(self) -> bool:
        return bool(self._queried)

    def read(self, line: Line) -> bool:
        if super().read(line):
            self._has_table = self._has_table or bool(self._table and self._table.layout.last_rows)
            return True
        if query := _QUERY.search(line.text):
            self._queried = query[1].split(",")
            return False
        table = None if self._has_table or is_blank(line.text) else self._without_header(line)
        if table is None:
            return False
        self._has_table = self.start_with_row(table, line)
        # A header of names that are not understood is what --columns stands in for.
        return self._has_table or (bool(self.log.columns) and not _STARTS_WITH_DIGIT.search(line.text))

    def _without_header(self, line: Line) -> Table | None:
        if self.log.columns:
            if _STARTS_WITH_DIGIT.search(line.text):
                self.log.notes.no_rows = self.log.notes.no_rows or self._miscount(line)
            return self._named(self.log.columns, line)
        if not FIGURES.isdisjoint(map(column_name, self._queried)):
            return self._named(self._queried, line) or self._guessed(line)
        return self._guessed(line)

    def _named(self, names: Sequence[str], line: Line, headings: Sequence[str] = ()) -> Table | None:
        """A name with no unit takes that of the file's own heading."""
        fields, delimiter = named_columns(names), _delimiter(line)
        cells = split(line.text, delimiter)
        if len(cells) == 1 < len(names):
            delimiter, cells = SPACE, spaced_cells(line.text, fields)
        if len(cells) < len(names) or any(cells[len(names) :]):
            return None
        with_units = [f"{name} {heading}" for name, heading in zip(names, headings, strict=False)]
        return Table(delimiter, Layout(fields, with_units or names, self.vendor))

    def _guessed(self, line: Line) -> Table | None:
        delimiter = _delimiter(line)
        cells = split(line.text, delimiter)
        fields = guess_columns(cells)
        if fields is None:
            self._explain(line, cells)
            return None
        if self.log.node and {"timestamp", "index"}.isdisjoint(fields):
            return None  # as in a job's own "memory: 45 %, 3000 MiB"
        names = ",".join(fields)
        self.log.notes.remark(
            f"no header: its columns are guessed to be {names} (--columns can correct that)"
        )
        return Table(delimiter, Layout(fields, fields, self.vendor))

    def _explain(self, line: Line, cells: Sequence[str]) -> None:
        """Of a line that looks like a GPU's row or header, should the file turn out to have no readings."""
        notes = self.log.notes
        if len(cells) < 2 or notes.no_rows:
            return
        is_figures = line.number == 1 and all(number(cell) is not None for cell in cells)
        if is_figures or NVIDIA_TIMESTAMP.match(line.text):
            notes.no_rows = (
                f"line {line.number} has no header, and no units to tell its columns by; {NAME_THEM}"
            )
        elif line.number == 1 and "gpu" in line.text.lower() and not re.search(r"[{<]|--", line.text):
            notes.no_rows = "no figure in its header is understood; name its columns with --columns"

    def _miscount(self, line: Line) -> str:
        cells = len(split(line.text, _delimiter(line)))
        return f"line {line.number} has {cells} cells, but --columns names {len(self.log.columns or ())}"


def _delimiter(line: Line) -> str:
    """A comma is the last choice, since it may be a decimal mark."""
    return next((delimiter for delimiter in "\t;|" if delimiter in line.text), ",")
