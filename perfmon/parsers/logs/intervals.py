"""Gathers a node's rows into intervals. A row is never moved to another device or another time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from perfmon.errors import PerfmonError
from perfmon.parsers.logs import placement
from perfmon.parsers.logs.notes import Flaw, Notes
from perfmon.samples.devices import DeviceStatus, Gpu, Gpus, Tile, Tiles

MAX_ROWS = 4096  # in one interval
LONGEST_READING_SECONDS = 5.0  # no tool takes longer to go from one device to the next
INTERVALS_TO_COUNT_GPUS = 16
NO_INDEX = "its rows do not say which GPU they are about; add index or timestamp to the query"


@dataclass(frozen=True)
class Interval:
    reading: Gpus | Tiles
    time: float | None
    seconds: float  # its length, should the times not tell
    node: str | None = None
    damaged_line: int | None = None  # where the interval before this one could not be read
    line: int = 0  # where it starts
    tool: str = ""


class Moment(NamedTuple):
    """Where and when a row was written."""

    line: int
    time: float | None
    own: bool = False  # the time is the row's, and not that of a date line above it


@dataclass
class Group:
    """The rows of one interval."""

    start: Moment
    devices: list[Gpu | Tile] = field(default_factory=list)


class NumberedRows:
    """Rows that name their device. An interval ends where the devices start again."""

    def __init__(self, deliver: Callable[[Group], None]) -> None:
        self._deliver = deliver
        self._start: Moment | None = None
        self.devices: dict[str, Gpu | Tile] = {}  # of the interval under way
        self.last_line = 0
        self._last_index = 0
        self._last_time: float | None = None

    def add(self, device: Gpu | Tile, line: int, time: float | None) -> None:
        index = device.index if isinstance(device, Gpu) else 0
        if device.id in self.devices or self._is_apart(index, time):
            self.end()
        if self._start is None:
            self._start = Moment(line, time)
        self.devices[device.id] = device
        self._last_index, self._last_time, self.last_line = index, time, line
        if len(self.devices) > MAX_ROWS:
            raise PerfmonError(f"an interval has more than {MAX_ROWS} rows")

    def _is_apart(self, index: int, time: float | None) -> bool:
        """Whether a row belongs to another interval, although this one has no row of its device."""
        if time is None or self._last_time is None:
            return index < self._last_index
        gap = time - self._last_time
        if -placement.LONGEST_GAP_SECONDS <= gap <= placement.LONGEST_GAP_SECONDS:
            return False
        return index < self._last_index or not 0 < gap <= LONGEST_READING_SECONDS

    def end_if_long_before(self, time: float) -> None:
        """At a date line, which a job may also print in the middle of an interval."""
        began = self._start.time if self._start else None
        if began is not None and abs(time - began) > LONGEST_READING_SECONDS:
            self.end()

    def end(self) -> None:
        if self._start is not None:
            self._deliver(Group(self._start, list(self.devices.values())))
        self._start, self.devices = None, {}


class UnnumberedRows:
    """Rows that name no GPU. An interval ends at a gap in their times, or else at a header or a date."""

    def __init__(self, deliver: Callable[[Group], None], notes: Notes) -> None:
        self._deliver, self._notes = deliver, notes
        self._first_rows: list[tuple[Gpu, Moment]] = []  # held until they show how long a gap is
        self._longest_gap: float | None = None
        self._first_groups: list[
            tuple[Moment, list[Gpu]]
        ] = []  # held until they show how many GPUs there are
        self._known: list[Gpu] = []  # each GPU as last read
        self.last_line = 0
        self._rows: list[Gpu] = []
        self._start = self._last = Moment(0, None)

    def add(self, gpu: Gpu, moment: Moment) -> None:
        self.last_line = moment.line
        if moment.own and self._longest_gap is None:
            self._first_rows.append((gpu, moment))
            if len(self._first_rows) > 3 * placement.MOST_GPUS:
                self._release_rows()
            return
        if moment.own and abs((moment.time or 0) - (self._last.time or 0)) > (self._longest_gap or 0):
            self._end_group()
        if not self._rows:
            self._start = moment
        self._rows.append(gpu)
        self._last = moment
        if len(self._rows) > placement.MOST_GPUS:
            raise PerfmonError(NO_INDEX if not moment.own else NO_INDEX.replace(" or timestamp", ""))

    def end(self) -> None:
        if not self._last.own:
            self._end_group()

    def finish(self) -> None:
        self._release_rows()
        self._end_group()
        if len(self._first_groups) == 1:
            start, rows = self._first_groups[0]
            if len(rows) > 1 and not start.own:  # several GPUs once, or one GPU several times
                raise PerfmonError(NO_INDEX)
        self._release_groups()

    def _release_rows(self) -> None:
        rows, self._first_rows = self._first_rows, []
        if rows:
            self._longest_gap = placement.longest_gap_within_interval([at.time or 0 for _, at in rows])
        for gpu, moment in rows:
            self.add(gpu, moment)

    def _end_group(self) -> None:
        rows, self._rows = self._rows, []
        if rows and self._known:
            self._place(self._start, rows)
        elif rows:
            self._first_groups.append((self._start, rows))
            if len(self._first_groups) == INTERVALS_TO_COUNT_GPUS:
                self._release_groups()

    def _release_groups(self) -> None:
        groups, self._first_groups = self._first_groups, []
        if groups:
            count = placement.count_gpus([len(rows) for _, rows in groups])
            self._known = list(next(rows for _, rows in groups if len(rows) == count))
        for start, rows in groups:
            self._place(start, rows)

    def _place(self, start: Moment, rows: list[Gpu]) -> None:
        if len(rows) == len(self._known):
            placed = dict(enumerate(rows))
        elif places := placement.match_rows(rows, self._known):
            placed = dict(zip(places, rows, strict=True))
            self._notes.count(Flaw.MATCHED, start.line)
        else:
            self._notes.count(Flaw.UNPLACED, start.line)
            unknown = (
                gpu.without_figures(DeviceStatus.OK, "its row could not be told") for gpu in self._known
            )
            self._deliver(Group(start, [placement.numbered(gpu, at) for at, gpu in enumerate(unknown)]))
            return
        for place, gpu in placed.items():
            self._known[place] = gpu
        self._deliver(Group(start, [placement.numbered(gpu, place) for place, gpu in placed.items()]))
