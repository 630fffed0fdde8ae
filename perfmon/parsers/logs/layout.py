"""Turns the cells of a GPU table's row into a `Gpu`. Most cells of a long log repeat, so they are cached."""

import contextlib
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from perfmon.parsers.logs.columns import IGNORED, UNKNOWN, gpu_of, unit_of
from perfmon.parsers.nvidia_smi import POWER, parse_gpu
from perfmon.parsers.tables import MISSING
from perfmon.parsers.timestamps import SPREADSHEET_DAYS, cell_time
from perfmon.parsers.values import amount, number, percentage, words
from perfmon.samples.devices import Gpu
from perfmon.units import GIB, MIB

MOST_INDEX = 4096
CACHED_CELLS = 1 << 16  # of each kind: a power reading has about so many values
MEMORY_SHARE = "memory.used.percent"  # a field that nvidia-smi lacks
IDENTITIES = ("index", "uuid", "pci.bus_id")
LABELS = (*IDENTITIES, "name", "mig.mode.current", "clocks_throttle_reasons.active")
# GPU tools that write MB mean MiB.
BYTES_IN = {"b": 1, "kb": 1024, "kib": 1024, "mb": MIB, "mib": MIB, "gb": GIB, "gib": GIB}
SECONDS_IN = {"ms": 1e-3, "min": 60.0}

_SECONDS = re.compile(r" *\d{1,20}([.,]\d+)? ?s? *")
_TIME_OR_ITS_START = re.compile(r"\W*(\d{4}[-/.]\d\d?[-/.]|\d{8}|.*\d:\d\d:\d\d(?!\.\d$))")
_SUFFIX = re.compile(r"[^\d.,]*$")
_NO_FIGURE = re.compile(r"\[.*\]|err!|not supported|unknown error|insufficient permissions|.*gpu is lost.*")


def _bytes(unit: str, cell: str) -> int | None:
    size = BYTES_IN.get(_suffix(cell).lower() or unit, MIB)
    if size <= MIB:
        return amount(cell, size)
    figure = number(cell)
    return round(figure * size) if figure is not None and 0 <= figure < MIB else None


def _watts(unit: str, cell: str) -> float | None:
    figure = number(cell)
    return figure / 1000 if figure and unit == "mw" else figure


def _plain(read: Callable[[str], float | None]) -> Callable[[str, str], float | None]:
    return lambda unit, cell: read(cell)


# For each figure of a Gpu, how it is read, and its fields with the best first.
FIGURES: dict[str, tuple[Callable[[str, str], float | None], Sequence[str]]] = {
    "sm_percent": (_plain(percentage), ["utilization.gpu"]),
    "memory_busy_percent": (_plain(percentage), ["utilization.memory"]),
    "memory_used_bytes": (_bytes, ["memory.used"]),
    "memory_used_percent": (_plain(percentage), [MEMORY_SHARE]),
    "memory_total_bytes": (_bytes, ["memory.total"]),
    "memory_reserved_bytes": (_bytes, ["memory.reserved"]),
    "power_watts": (_watts, POWER),
    "power_limit_watts": (_watts, ["enforced.power.limit", "power.limit"]),
    "temperature_celsius": (_plain(number), ["temperature.gpu"]),
    "sm_clock_mhz": (_plain(amount), ["clocks.sm"]),
    "max_sm_clock_mhz": (_plain(amount), ["clocks.max.sm"]),
    "memory_clock_mhz": (_plain(amount), ["clocks.mem"]),
}


class NotARow(Exception):
    """Why a line is not a row of the table."""


class _Column(NamedTuple):
    at: int
    figure: str  # an attribute of Gpu
    read: Callable[[str], float | None]  # raises ValueError for a cell that is not understood


def _suffix(cell: str) -> str:
    found = _SUFFIX.search(cell[-12:])
    return found[0].strip() if found else ""


def _read_cell(read: Callable[[str, str], float | None], unit: str, cell: str) -> float | None:
    cell = cell.strip()
    value = read(unit, cell)
    if value is None and cell.lower() not in MISSING and not _NO_FIGURE.match(cell.lower()):
        raise ValueError(cell)
    return value


@lru_cache(maxsize=32)
def _cell_reader(read: Callable[[str, str], float | None], unit: str) -> Callable[[str], float | None]:
    return lru_cache(CACHED_CELLS)(partial(_read_cell, read, unit))


@dataclass
class Figures:
    """The columns of one GPU's figures."""

    best: list[_Column]
    spare: list[_Column]  # for a figure whose best column has none

    @classmethod
    def among(cls, places: Sequence[int], fields: Sequence[str], headings: Sequence[str]) -> "Figures":
        found = cls([], [])
        for figure, (read, names) in FIGURES.items():
            own = [at for name in names for at in places if fields[at] == name]
            for at in own:
                reader = _cell_reader(read, unit_of(headings[at]))
                (found.best if at == own[0] else found.spare).append(_Column(at, figure, reader))
        return found

    def read(self, cells: Sequence[str]) -> tuple[dict[str, Any], list[int]]:
        """The figures, and the places of the cells that were not understood."""
        values: dict[str, float | None] = {}
        bad = []
        for at, figure, read in self.best:
            try:
                values[figure] = read(cells[at])
            except ValueError:
                values[figure] = None
                bad.append(at)
        for at, figure, read in self.spare:
            if values[figure] is None:
                with contextlib.suppress(ValueError):
                    values[figure] = read(cells[at])
        return values, bad


class Layout:
    """The columns under one header."""

    def __init__(self, fields: Sequence[str], headings: Sequence[str], vendor: str) -> None:
        self.fields, self.headings, self.width = list(fields), list(headings), len(fields)
        self._vendor = vendor
        place = {field: at for at, field in reversed(list(enumerate(fields)))}
        self._labels = {field: place[field] for field in LABELS if field in place}
        self._label_places = list(self._labels.values())
        self._host, self._driver = place.get("host"), place.get("driver_version")
        self._busy = place.get("utilization.gpu")
        clock = "timestamp" if "timestamp" in place else "time"
        self._times = [place[field] for field in ("date", clock) if field in place]
        self._counts_seconds: bool | None = None  # whether its times are seconds since the start
        self._second: str | None = None  # the latest time, without its fraction
        self._second_time = 0.0
        self._positions: dict[str, int] = {}  # of GPUs that have a name and no index
        self.last_rows: deque[Sequence[str]] = deque(maxlen=16)
        self._known = lru_cache(maxsize=256)(self._identity)
        by_gpu: dict[int | None, list[int]] = {}
        for at, heading in enumerate(headings):
            by_gpu.setdefault(gpu_of(heading), []).append(at)
        figures = {gpu: Figures.among(places, fields, headings) for gpu, places in by_gpu.items()}
        figures = {gpu: found for gpu, found in figures.items() if found.best}
        if len(figures) > 1:
            figures.pop(None, None)  # the host's own, beside those of each GPU
        self.figures = figures  # by the GPU that the headings name, or under None
        self.is_numbered = None not in figures or any(field in place for field in IDENTITIES)

    def time(self, cells: Sequence[str]) -> float | None:
        if not self._times:
            return None
        text = cells[self._times[0]] if len(self._times) == 1 else self._date_and_time(cells)
        second, _, fraction = text.rpartition(".")
        if second == self._second and fraction.isdecimal():  # as for all but the first GPU
            return self._second_time + float("." + fraction)
        time = self._parse_time(text)
        if time is not None and second[-3:-2] == ":" and fraction.isdecimal():
            self._second, self._second_time = second, float(round(time - float("." + fraction)))
        return time

    def _parse_time(self, text: str) -> float | None:
        if self._counts_seconds is None and _SECONDS.fullmatch(text):
            self._counts_seconds = (number(text) or 0) < SPREADSHEET_DAYS.start
        time = self._seconds(text) if self._counts_seconds else cell_time(text)
        if time is None and (text.strip() or not self.is_numbered):
            raise NotARow(f"'{text.strip()[:40]}' is not a time")
        self._counts_seconds = bool(self._counts_seconds)
        return time

    def _date_and_time(self, cells: Sequence[str]) -> str:
        date, time = (cells[at].strip() for at in self._times)
        return time if len(time) > len("23:59:59.999999 PM") or ":" not in time else f"{date} {time}"

    def _seconds(self, text: str) -> float | None:
        count = number(text)
        if count is None or not 0 <= count < 1e9:
            return None
        return count * SECONDS_IN.get(unit_of(self.headings[self._times[-1]]), 1.0)

    def host(self, cells: Sequence[str]) -> str | None:
        return None if self._host is None else words(cells[self._host])

    def driver(self, cells: Sequence[str]) -> str | None:
        return None if self._driver is None else words(cells[self._driver])

    def gpu(self, cells: Sequence[str], values: dict[str, Any], index: int | None) -> Gpu:
        """`index` is the GPU that the headings name."""
        unread = ""
        if self._busy is not None and values.get("sm_percent") is None:
            unread = cells[self._busy]  # it may say that the GPU is lost
        labels = tuple(map(cells.__getitem__, self._label_places))
        return replace(self._known(labels, unread, index), **values)

    def _identity(self, labels: tuple[str, ...], unread: str, index: int | None) -> Gpu:
        row = {field: cell.strip() for field, cell in zip(self._labels, labels, strict=True)}
        if "index" in row:
            index = self._index(row.pop("index"))
        elif index is None and self.is_numbered:
            index = self._position(row.get("uuid") or row.get("pci.bus_id") or "")
        row["utilization.gpu"] = unread if unread or self._busy is None else "0"
        gpu = parse_gpu(row, index or 0)
        name = words(row.get("uuid")) or f"{self._vendor}-{gpu.index}"
        return replace(gpu, id=name, vendor=self._vendor, sm_percent=None)

    def _index(self, cell: str) -> int:
        """Also of `GPU 1` and `cuda:1`."""
        if cell.startswith("GPU-") and len(cell) > len("GPU-4095"):
            return self._position(cell)
        index = number(re.sub(r"(?i)^(gpu|cuda|card)[ :_-]?", "", cell))
        if index is None or index % 1 or not 0 <= index < MOST_INDEX:
            raise NotARow(f"'{cell[:40]}' is not the index of a GPU")
        return int(index)

    def _position(self, name: str) -> int:
        if not words(name) or " " in name or len(self._positions) >= MOST_INDEX:
            raise NotARow(f"'{name[:40]}' is not the name of a GPU")
        return self._positions.setdefault(name, len(self._positions))

    def may_be_time(self, cell: str) -> bool:
        """Whether a row that lacks a cell starts with a time, and so lacks another."""
        if self._counts_seconds:
            return True  # a count could be any figure
        return bool(_TIME_OR_ITS_START.match(cell))

    def lost_its_unit(self, cells: Sequence[str]) -> bool:
        """Whether the last cell is a bare number, after rows in which it had a unit."""
        last, before = cells[self.width - 1], self.last_rows[-1][self.width - 1]
        if last[-1:] == before[-1:] or before[-1:].isdigit() or not last.strip()[-1:].isdigit():
            return False
        return len(self.last_rows) > 1 and self.ends_early(cells) and bool(_suffix(before))

    def ends_early(self, cells: Sequence[str]) -> bool:
        """Whether the last cell lacks the unit, or the digits, that it had in the rows before."""
        last = cells[self.width - 1].strip()
        ends = (row[self.width - 1].strip() for row in self.last_rows)
        earlier = [cell for cell in ends if number(cell) is not None]
        if self.fields[-1] in (IGNORED, UNKNOWN) or not earlier or _NO_FIGURE.fullmatch(last.lower()):
            return False
        if unit := _suffix(earlier[-1]):
            return _suffix(last) != unit
        return len(last) < min(map(len, earlier))
