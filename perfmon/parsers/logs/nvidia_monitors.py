"""`nvidia-smi dmon` and `pmon`."""

import re

from msgspec.structs import replace

from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.base import LogReader, NodeLog
from perfmon.parsers.logs.columns import IGNORED, UNKNOWN
from perfmon.parsers.logs.gpu_table import GpuTable, Table
from perfmon.parsers.logs.layout import Layout
from perfmon.parsers.values import amount, percentage, process_id, words
from perfmon.samples.devices import Gpu, GpuProcess
from perfmon.units import MIB

DMON_FIELDS = {
    "date": "date",
    "time": "time",
    "gpu": "index",
    "sm": "utilization.gpu",
    "mem": "utilization.memory",
    "fb": "memory.used",
    "pwr": "power.draw",
    "gtemp": "temperature.gpu",
    "temp": "temperature.gpu",
    "pclk": "clocks.sm",
    "mclk": "clocks.mem",
    **dict.fromkeys(("mtemp", "enc", "dec", "jpg", "ofa", "bar1", "ccpm", "pviol", "tviol"), IGNORED),
    **dict.fromkeys(("sbecc", "dbecc", "pci", "rxpci", "txpci"), IGNORED),
}

_SEPARATORS = re.compile(r"[\s,;|]+")
_UNITS_LINE = re.compile(r"\W*(yyyymmdd\W+)?(hh:mm:ss\W+)?idx\b", re.IGNORECASE)


def monitor_cells(text: str, limit: int = 0) -> list[str]:
    """Columns are padded with spaces, unless `--format csv` or a spreadsheet has separated them."""
    return _SEPARATORS.split(text.replace('"', "").strip("#,;| \t"), maxsplit=limit)


def monitor_header(line: Line) -> list[str] | None:
    text = line.text.lower()
    if "gpu" not in text:
        return None
    columns = monitor_cells(text)
    starts_right = [column for column in columns[:3] if column not in ("date", "time")][:1] == ["gpu"]
    is_words = all(re.fullmatch(r"[a-z][a-z0-9_]*", column) for column in columns)
    return columns if starts_right and is_words and {"sm", "pwr", "fb", "pclk"} & set(columns) else None


class Dmon(GpuTable):
    tool = "nvidia-smi"

    def find_table(self, line: Line) -> Table | None:
        columns = monitor_header(line)
        if columns is None or "pid" in columns:
            return None
        fields = [DMON_FIELDS.get(column, UNKNOWN) for column in columns]
        return Table(" ", Layout(fields, columns, self.vendor))

    def cells(self, text: str, table: Table) -> list[str]:
        return monitor_cells(text)

    def read(self, line: Line) -> bool:
        return super().read(line) or _UNITS_LINE.match(line.text) is not None


class Pmon(LogReader):
    """A row for each process. A GPU is as busy as its processes together."""

    tool = "nvidia-smi"

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._columns: list[str] = []
        self._last_index = -1
        self._measured: set[int] = (
            set()
        )  # a dash means idle only on a GPU that has shown it can give a number

    def read(self, line: Line) -> bool:
        if self._columns and self._read_row(line):
            return True
        columns = monitor_header(line)
        if columns and "pid" in columns:
            self._columns = columns
            self.log.notes.no_rows = f"there are no readings under the header in line {line.number}"
            return True
        return _UNITS_LINE.match(line.text) is not None

    def _read_row(self, line: Line) -> bool:
        values = monitor_cells(line.text, len(self._columns) - 1)
        cells = dict(zip(self._columns, values, strict=False))
        if len(values) != len(self._columns) or not re.fullmatch(
            r"-|[CGM+]+", cells.get("type", "-").upper()
        ):
            return False
        index, pid = amount(cells["gpu"]), process_id(cells["pid"])
        if index is None or (pid is None and cells["pid"] != "-"):
            return False
        if percentage(cells.get("sm")) is not None:
            self._measured.add(index)
        gpu = self._gpu_so_far(index, pid)
        if gpu:
            self.log.devices()[gpu.id] = self._with_row(gpu, pid, cells)
        else:
            time = line.time(f"{cells.get('date', '')} {cells.get('time', '')}")
            self.log.add(line, self._with_row(Gpu(f"nvidia-{index}", index), pid, cells), time)
        self._last_index = index
        return True

    def _gpu_so_far(self, index: int, pid: int | None) -> Gpu | None:
        """None where a row begins its GPU's next interval: a process comes again, or there was or is none."""
        gpu = self.log.devices().get(f"nvidia-{index}")
        if not isinstance(gpu, Gpu) or index != self._last_index or pid is None or not gpu.processes:
            return None
        return None if any(process.pid == pid for process in gpu.processes) else gpu

    def _with_row(self, gpu: Gpu, pid: int | None, cells: dict[str, str]) -> Gpu:
        sm, memory = percentage(cells.get("sm")), percentage(cells.get("mem"))
        processes = gpu.processes or ()
        if pid:
            processes += (GpuProcess(pid, amount(cells.get("fb"), MIB), sm, words(cells.get("command"))),)
        if gpu.index not in self._measured:
            return replace(gpu, processes=processes)
        return replace(
            gpu,
            processes=processes,
            sm_percent=min(100.0, (gpu.sm_percent or 0.0) + (sm or 0.0)),
            memory_busy_percent=min(100.0, (gpu.memory_busy_percent or 0.0) + (memory or 0.0)),
        )
