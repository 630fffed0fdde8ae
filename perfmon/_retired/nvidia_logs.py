"""Saved output of `nvidia-smi --query-gpu`, `dmon` and `pmon`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise

from perfmon._retired.vendor_lines import Header, Interval, Line, Row, find_header, rounds
from perfmon.errors import PerfmonError
from perfmon.parsers.logs.nvidia_monitors import monitor_cells, monitor_header
from perfmon.parsers.nvidia_smi import FIGURES, field_name, parse_gpu
from perfmon.parsers.values import amount, number, percentage, process_id, words
from perfmon.samples.devices import Gpu, GpuProcess, Gpus
from perfmon.units import MIB

__all__ = ["monitor_header", "query_header", "read_monitor", "read_query"]

SECONDS = 1.0  # dmon's and pmon's default, and the usual choice for a query
IDENTITIES = ("index", "uuid", "pci.bus_id")
ROWS_TO_COUNT_GPUS = 65

Cells = Mapping[str, str]


def query_header(line: Line) -> Header | None:
    return find_header(line, field_name, lambda columns: not FIGURES.isdisjoint(columns))


def read_query(header: Header, lines: Iterable[Line]) -> Iterator[Interval]:
    rows = _query_rows(header, lines)
    identity = next((column for column in IDENTITIES if column in header.columns), None)
    keyed = ((cells[identity], cells, time) for cells, time in rows) if identity else _by_position(rows)
    positions: dict[str, int] = {}
    for group, time in rounds(Row(key, (key, cells), time) for key, cells, time in keyed):
        gpus = tuple(parse_gpu(cells, positions.setdefault(key, len(positions))) for key, cells in group)
        yield Interval(Gpus(gpus, words(group[0][1].get("driver_version"))), time, SECONDS)


def _query_rows(header: Header, lines: Iterable[Line]) -> Iterator[tuple[Cells, float | None]]:
    """Short lines are the tool's messages, the output of `date` in a loop, or a last row cut off."""
    time = None
    for line, cells in header.rows(lines):
        figures = [cells.get(column, "") for column in FIGURES]
        if len(cells) == len(header.columns) and any(number(f) is not None or "[" in f for f in figures):
            if (
                "timestamp" in cells
                and (time := line.time(cells["timestamp"])) is None
                and cells["timestamp"]
            ):
                raise PerfmonError(f"line {line.number}: '{cells['timestamp'][:40]}' is not a time")
            yield cells, time
        elif len(cells) == 1 and "timestamp" not in header.columns:
            time = line.time() or time


def _by_position(rows: Iterator[tuple[Cells, float | None]]) -> Iterator[tuple[str, Cells, float | None]]:
    """Rows that do not name their GPU: those of one interval follow each other within milliseconds."""
    first = list(islice(rows, ROWS_TO_COUNT_GPUS))
    times = [time for _, time in first if time is not None]
    if len(times) < len(first) > 1:
        raise PerfmonError(
            "its rows do not say which GPU they are about; add index or timestamp to the query"
        )
    gaps = [abs(later - earlier) for earlier, later in pairwise(times)]
    long = min(0.25, max(0.05, max(gaps, default=0) / 2))
    count = next((at + 1 for at, gap in enumerate(gaps) if gap > long), len(first))
    for position, (cells, time) in enumerate(chain(first, rows)):
        yield str(position % count), cells, time


def _monitor_rows(columns: Sequence[str], lines: Iterable[Line]) -> Iterator[tuple[int, Cells, float | None]]:
    for line in lines:
        values = monitor_cells(line.text, len(columns) - 1)
        cells = dict(zip(columns, values, strict=False))
        if len(values) == len(columns) and (index := amount(cells["gpu"])) is not None:
            yield index, cells, line.time(f"{cells.get('date', '')} {cells.get('time', '')}")


def read_monitor(columns: Sequence[str], lines: Iterable[Line]) -> Iterator[Interval]:
    rows = _monitor_rows(columns, lines)
    if "pid" in columns:
        yield from _read_pmon(rows)
        return
    for gpus, time in rounds(Row(index, _dmon_gpu(index, cells), time) for index, cells, time in rows):
        yield Interval(Gpus(tuple(gpus)), time, SECONDS)


def _dmon_gpu(index: int, cells: Cells) -> Gpu:
    return Gpu(
        f"nvidia-{index}",
        index,
        sm_percent=percentage(cells.get("sm")),
        memory_busy_percent=percentage(cells.get("mem")),
        memory_used_bytes=amount(cells.get("fb"), MIB),
        power_watts=number(cells.get("pwr")),
        temperature_celsius=number(cells.get("gtemp", cells.get("temp"))),
        sm_clock_mhz=amount(cells.get("pclk")),
        memory_clock_mhz=amount(cells.get("mclk")),
    )


def _read_pmon(rows: Iterable[tuple[int, Cells, float | None]]) -> Iterator[Interval]:
    measured: set[int] = set()  # a dash means idle only on a GPU that has shown it can give a number
    for group, time in rounds(_pmon_rows(rows)):
        gpus = []
        for index in sorted({index for index, _ in group}):
            own = [cells for at, cells in group if at == index]
            if any(percentage(cells.get("sm")) is not None for cells in own):
                measured.add(index)
            processes = tuple(
                GpuProcess(
                    pid,
                    amount(cells.get("fb"), MIB),
                    percentage(cells.get("sm")),
                    words(cells.get("command")),
                )
                for cells in own
                if (pid := process_id(cells["pid"]))
            )
            sm, memory = (_total(own, column) if index in measured else None for column in ("sm", "mem"))
            gpus.append(
                Gpu(f"nvidia-{index}", index, sm_percent=sm, memory_busy_percent=memory, processes=processes)
            )
        yield Interval(Gpus(tuple(gpus)), time, SECONDS)


def _pmon_rows(rows: Iterable[tuple[int, Cells, float | None]]) -> Iterator[Row[tuple[int, Cells]] | None]:
    """An interval also ends where the GPUs start again, or where one gains or loses its only process."""
    last = (-1, False)
    for index, cells, time in rows:
        empty = process_id(cells["pid"]) is None
        if index < last[0] or (index == last[0] and empty != last[1]):
            yield None
        last = index, empty
        yield Row((index, cells["pid"]), (index, cells), time)


def _total(rows: Iterable[Cells], column: str) -> float:
    return min(100.0, sum(percentage(cells.get(column)) or 0.0 for cells in rows))
