"""Tells which tool a saved log comes from, and reads its intervals from among a job's other output."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import islice

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line, split_label
from perfmon.parsers.logs.base import MAX_NODES, LogReader, NodeLog, Results
from perfmon.parsers.logs.formats import FORMATS, why_unread
from perfmon.parsers.logs.intervals import Interval
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.logs.stamps import split_stamp
from perfmon.parsers.tables import is_blank
from perfmon.parsers.timestamps import is_date_line

LINES_TO_RECOGNISE = 10_000
QUIET_LINES = 5000  # a node with no row in so many has ended, and its last interval is whole


def read_intervals(lines: Iterator[Line]) -> Iterator[Interval]:
    """Nothing, if no tool is recognised."""
    return Log(lines).intervals()


class Log:
    """One pass over a file. Every format reads its first lines, until one of them has proved itself."""

    def __init__(
        self,
        lines: Iterable[Line],
        columns: Sequence[str] | None = None,
        prefix: str = "",
        known: type[LogReader] | None = None,
        saved: date | None = None,
    ) -> None:
        """`prefix` tells the tasks of this file from those of others. `known` is its format.

        `saved` is the day on which it was last written.
        """
        self._lines = iter(lines)
        self._ended = False
        kinds = [known] if known else [kind for kind in FORMATS if kind.takes_columns or not columns]
        saved = saved or date.today()
        self._attempt = self._recognise([_Attempt(kind, Results(columns, saved), prefix) for kind in kinds])
        self.format = self._attempt.kind if self._attempt else None
        self.notes = self._attempt.results.notes if self._attempt else Notes()

    def intervals(self) -> Iterator[Interval]:
        """In the file's order. Those of a labelled task are of the node `task N`."""
        attempt = self._attempt
        if attempt is None:
            return
        ready = attempt.results.intervals
        yield from _taken(ready)
        for line in self._lines:
            attempt.read(line)
            if line.number % QUIET_LINES == 0:
                attempt.end_quiet_nodes(line.number - QUIET_LINES)
            if ready:
                yield from _taken(ready)
        if not self._ended:
            attempt.finish()
        yield from _taken(ready)

    def _recognise(self, attempts: list["_Attempt"]) -> "_Attempt | None":
        count = 0
        unread = None
        for count, line in enumerate(islice(self._lines, LINES_TO_RECOGNISE), 1):  # noqa: B007
            unread = unread or why_unread(line)
            for attempt in attempts:
                attempt.try_line(line)
                if attempt.is_convincing():
                    return attempt
        self._ended = count < LINES_TO_RECOGNISE
        if self._ended:
            for attempt in attempts:
                attempt.try_line(None)
        return _best(attempts, unread)


def _best(attempts: Sequence["_Attempt"], unread: str | None) -> "_Attempt | None":
    """The one with the most intervals. Raises PerfmonError if a format was seen, and could not be read."""
    best = max(attempts, key=lambda attempt: (len(attempt.results.intervals), attempt.lines_taken))
    for attempt in attempts:
        if attempt.error and (attempt.lines_taken >= best.lines_taken or not best.results.intervals):
            raise attempt.error
    if best.results.intervals:
        return best
    if unread:
        raise PerfmonError(unread)
    for attempt in [best, *attempts]:
        notes = attempt.results.notes
        if reason := notes.refusal or notes.no_rows:
            raise PerfmonError(reason)
    return None


def _taken(intervals: list[Interval]) -> list[Interval]:
    taken = intervals[:]
    intervals.clear()
    return taken


class _Attempt:
    """Reads a job's output as one format, with a reader for each label."""

    def __init__(self, kind: type[LogReader], results: Results, prefix: str) -> None:
        self.results = results
        self.error: PerfmonError | None = None
        self.lines_taken = 0
        self.kind, self._prefix = kind, prefix
        self._unlabelled = kind(NodeLog(kind, self.results, None))
        self._labelled: dict[str, LogReader] = {}

    def is_convincing(self) -> bool:
        return self.error is None and len(self.results.intervals) >= self.kind.convincing

    def try_line(self, line: Line | None) -> None:
        """As `read`, or with None as `finish`. An error is kept, since the file may be of another format."""
        try:
            if self.error is None:
                self.lines_taken += self.read(line) if line else self.finish()
        except PerfmonError as error:
            self.error = error

    def read(self, line: Line) -> bool:
        """Whether the format took the line. A label and a time may stand before it, in either order."""
        label, rest = split_label(line)
        stamped = split_stamp(rest)
        if label is None and stamped is None:
            return self._unlabelled.read(line) or self._pass_over(None, line, line)
        bare = rest
        if stamped:
            inner, bare = split_label(stamped.rest) if label is None else (None, stamped.rest)
            if self._offer(label or inner, bare, stamped.stamp):
                return True
            if inner and self._is_label(inner):
                return self._pass_over(inner, bare, line)
            if inner and self._offer(None, stamped.rest, stamped.stamp):
                return True
            bare = stamped.rest
        if self._offer(label, rest):
            return True
        if label is None or self._is_label(label):
            return self._pass_over(label, rest if is_date_line(rest.text) else bare, line)
        return self._unlabelled.read(line) or self._pass_over(None, line, line)

    def finish(self) -> bool:
        for reader in (self._unlabelled, *self._labelled.values()):
            reader.finish()
            reader.log.finish()
        return False

    def end_quiet_nodes(self, since_line: int) -> None:
        for reader in (self._unlabelled, *self._labelled.values()):
            reader.log.finish(since_line)

    def _is_label(self, label: str) -> bool:
        """A word before a colon is a host's name only once this format has followed it."""
        return label.isdecimal() or label in self._labelled

    def _offer(self, label: str | None, line: Line, stamp: Line | None = None) -> bool:
        reader = self._reader(label)
        reader.log.stamp = stamp
        taken = reader.read(line)
        if taken and stamp:
            reader.log.keep_stamp()
        reader.log.stamp = None
        if label is not None and (taken or reader.has_learnt()):
            self._keep(label, reader)
        return taken

    def _reader(self, label: str | None) -> LogReader:
        """A new one is kept only once it has read something, since a job may number its own lines."""
        if label is None:
            return self._unlabelled
        if label in self._labelled:
            return self._labelled[label]
        node = f"{self._prefix}task {int(label)}" if label.isdecimal() else label
        log = NodeLog(self.kind, self.results, node)
        log.take_date_from(self._unlabelled.log)
        return self.kind(log)

    def _keep(self, label: str, reader: LogReader) -> None:
        self._labelled[label] = reader
        if len(self._labelled) > MAX_NODES:
            raise PerfmonError(f"it names more than the limit of {MAX_NODES} nodes")

    def _pass_over(self, label: str | None, bare: Line, whole: Line) -> bool:
        """A date with no label is the date of every task."""
        reader = self._reader(label)
        if not reader.log.read_date(bare):
            if not is_blank(bare.text):
                self.results.notes.skip(whole)
        elif label is None:
            for each in self._labelled.values():
                each.log.read_date(bare)
        else:
            self._keep(label, reader)
        return False
