"""What a format's reader is, and where it puts what it reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import ClassVar

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.intervals import Group, Interval, Moment, NumberedRows, UnnumberedRows
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.logs.stamps import lacks_year, stamp_time
from perfmon.parsers.timestamps import has_seconds, is_date_line, is_day, line_time
from perfmon.samples.devices import Gpu, Gpus, Tile, Tiles

MAX_NODES = 4096
NO_YEAR = "its dates have no year, which is taken from the file's modification time"


@dataclass
class Results:
    """What has been read of one file in one format."""

    columns: Sequence[str] | None = None  # the user's names for a table's columns
    saved: date = field(default_factory=date.today)  # when the file was last written
    intervals: list[Interval] = field(default_factory=list)  # until they are taken
    notes: Notes = field(default_factory=Notes)


class LogReader:
    """Reads one format. Each labelled task or host of a job's output has a reader of its own.

    A reader sees every line, and takes those of its format. The rest are date lines or are skipped.
    """

    tool: ClassVar[str]  # the source of its samples
    seconds: ClassVar[float] = 1.0  # the interval of a log with no times
    # A file is in the first format to give this many intervals. One that jobs print in passing needs more.
    convincing: ClassVar[int] = 3
    prints_its_date: ClassVar[bool] = False  # which is then truer than a time before each line
    takes_columns: ClassVar[bool] = False  # whether the user may name its columns

    def __init__(self, log: "NodeLog") -> None:
        self.log = log

    def read(self, line: Line) -> bool:
        """Give `self.log` what the line holds. False if the line is not of this format."""
        raise NotImplementedError

    def has_learnt(self) -> bool:
        """Whether a line that it did not take has told it how to read later ones."""
        return False

    def finish(self) -> None:
        """At the end of the file."""


class NodeLog:
    """Takes one reader's rows, dates them, and makes intervals of them."""

    def __init__(self, kind: type[LogReader], results: Results, node: str | None) -> None:
        self.notes, self.columns = results.notes, results.columns
        self.driver: str | None = None
        self.node = node  # that its label names
        self._kind, self._results = kind, results
        self._numbered: dict[str | None, NumberedRows] = {}  # by the host that the rows name
        self._unnumbered: dict[str | None, UnnumberedRows] = {}
        self.stamp: Line | None = None  # the time before the line that is being read
        self._last_stamp: Line | None = None  # of the latest line that had one and was read
        self._day = ""
        self._date: Line | None = None  # the latest date line
        self._dated: dict[str | None, Line] = {}  # the date line that each host has used up

    def add(self, line: Line, device: Gpu | Tile, time: float | None = None, host: str | None = None) -> None:
        """A row that names its device."""
        rows = self._numbered.get(host)
        if rows is None:
            self._check_room(self._numbered)
            rows = self._numbered[host] = NumberedRows(partial(self._deliver, host))
        rows.add(device, line.number, self._take_date(host) if time is None else time)

    def add_unnumbered(
        self, line: Line, gpu: Gpu, time: float | None = None, host: str | None = None
    ) -> None:
        """A row that does not say which GPU it is about."""
        rows = self._unnumbered.get(host)
        if rows is None:
            self._check_room(self._unnumbered)
            rows = self._unnumbered[host] = UnnumberedRows(partial(self._deliver, host), self.notes)
        if time is None and (stamp := self._current_stamp()):
            time = self._time_of(stamp)  # `echo "$(date) $rows"` stamps only the first of them
        is_own = time is not None
        rows.add(gpu, Moment(line.number, time if is_own else self._take_date(host), is_own))

    def add_reading(
        self,
        line: Line,
        reading: Gpus | Tiles,
        time: float | None = None,
        host: str | None = None,
        damaged_line: int | None = None,
    ) -> None:
        """A whole interval."""
        seconds = reading.seconds if isinstance(reading, Tiles) else self._kind.seconds
        time = self._take_date(host) if time is None else time
        self._results.intervals.append(
            Interval(reading, time, seconds, host or self.node, damaged_line, line.number, self._kind.tool)
        )

    def keep_stamp(self) -> None:
        """The line under way was of the format, so its time may be that of the rows that follow."""
        self._last_stamp = self.stamp

    def devices(self, host: str | None = None) -> dict[str, Gpu | Tile]:
        """Those of the interval under way, by id. A reader may amend them as later lines tell more."""
        return self._numbered[host].devices if host in self._numbered else {}

    def end_interval(self) -> None:
        """At a line that only stands between two intervals."""
        for rows in self._numbered.values():
            rows.end()
        self.saw_header()

    def saw_header(self) -> None:
        """Tools in a loop print their header before each interval, which tells unnumbered rows apart."""
        for rows in self._unnumbered.values():
            rows.end()

    def read_date(self, line: Line) -> bool:
        """Whether it is a date line. It dates the next interval, unless that has a time of its own."""
        if is_day(line.text):
            self._day = line.text
            return True
        if not is_date_line(line.text):
            return False
        self.set_date(line)
        return True

    def set_date(self, line: Line) -> None:
        self.saw_header()
        self._date, self._last_stamp = line, None

    def take_date_from(self, other: "NodeLog") -> None:
        self._day, self._date = other._day, other._date

    def finish(self, quiet_since: float = math.inf) -> None:
        """End the intervals under way: all, or those of the hosts that have had no row since that line."""
        for numbered in self._numbered.values():
            if numbered.last_line < quiet_since:
                numbered.end()
        for unnumbered in self._unnumbered.values():
            if unnumbered.last_line < quiet_since:
                unnumbered.finish()

    def _take_date(self, host: str | None) -> float | None:
        """The time of the latest stamp or date line, for the first of a host's rows from there on."""
        stamp = self._current_stamp()
        line = stamp or self._date
        if line is None or self._dated.get(host) is line:
            return None
        earlier, self._dated[host] = self._dated.get(host), line
        if stamp:
            return self._time_of(stamp)
        try:
            if earlier and earlier.text == line.text and not has_seconds(line.text):
                raise PerfmonError(f"two intervals are dated '{line.text.strip()}'; print the seconds too")
            time = line_time(line.text, self._day)
        except PerfmonError as error:
            raise PerfmonError(f"line {line.number}: {error}") from error
        if time is not None and host in self._numbered:
            self._numbered[host].end_if_long_before(time)
        return time

    def _current_stamp(self) -> Line | None:
        return None if self._date and self._kind.prints_its_date else self.stamp or self._last_stamp

    def _time_of(self, stamp: Line) -> float | None:
        if lacks_year(stamp):
            self.notes.remark(NO_YEAR)
        return stamp_time(stamp, self._results.saved)

    def _deliver(self, host: str | None, group: Group) -> None:
        seconds = self._kind.seconds
        gpus = tuple([device for device in group.devices if isinstance(device, Gpu)])
        tiles = () if gpus else tuple(device for device in group.devices if isinstance(device, Tile))
        reading = Gpus(gpus, self.driver) if gpus else Tiles(tiles, seconds)
        start = group.start
        self._results.intervals.append(
            Interval(reading, start.time, seconds, host or self.node, None, start.line, self._kind.tool)
        )

    def _check_room(self, hosts: dict[str | None, NumberedRows] | dict[str | None, UnnumberedRows]) -> None:
        if len(hosts) >= MAX_NODES:
            raise PerfmonError(f"it names more than the limit of {MAX_NODES} nodes")
