"""Tells which tool a saved log comes from, and reads its intervals from among a job's other output."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line, split_label
from perfmon.parsers.logs.base import MAX_NODES, LogReader, NodeLog, Results
from perfmon.parsers.logs.formats import FORMATS
from perfmon.parsers.logs.intervals import Interval
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.tables import is_blank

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
    ) -> None:
        """`prefix` tells the tasks of this file from those of others. `known` is its format."""
        self._lines = iter(lines)
        self._ended = False
        kinds = [known] if known else [kind for kind in FORMATS if kind.takes_columns or not columns]
        self._attempt = self._recognise([_Attempt(kind, columns, prefix) for kind in kinds])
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
        for count, line in enumerate(islice(self._lines, LINES_TO_RECOGNISE), 1):  # noqa: B007
            for attempt in attempts:
                attempt.try_line(line)
                if attempt.is_convincing():
                    return attempt
        self._ended = count < LINES_TO_RECOGNISE
        if self._ended:
            for attempt in attempts:
                attempt.try_line(None)
        return _best(attempts)


def _best(attempts: Sequence["_Attempt"]) -> "_Attempt | None":
    """The one with the most intervals. Raises PerfmonError if a format was seen, and could not be read."""
    best = max(attempts, key=lambda attempt: (len(attempt.results.intervals), attempt.lines_taken))
    for attempt in attempts:
        if attempt.error and (attempt.lines_taken >= best.lines_taken or not best.results.intervals):
            raise attempt.error
    if best.results.intervals:
        return best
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

    def __init__(self, kind: type[LogReader], columns: Sequence[str] | None, prefix: str) -> None:
        self.results = Results(columns)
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
        """Whether the format took the line."""
        label, rest = split_label(line)
        if label is None:
            return self._unlabelled.read(line) or self._pass_over(line)
        reader = self._labelled.get(label) or self._new_reader(label)
        # A word before a colon is a host's name only once this format has followed it.
        is_label = label.isdecimal() or label in self._labelled
        taken = reader.read(rest)
        if taken or is_label:
            self._labelled[label] = reader
            if not (taken or is_blank(rest.text) or reader.log.read_date(rest)):
                self.results.notes.skip(line)
            return taken
        return self._unlabelled.read(line) or self._pass_over(line)

    def finish(self) -> bool:
        for reader in (self._unlabelled, *self._labelled.values()):
            reader.finish()
            reader.log.finish()
        return False

    def end_quiet_nodes(self, since_line: int) -> None:
        for reader in (self._unlabelled, *self._labelled.values()):
            reader.log.finish(since_line)

    def _new_reader(self, label: str) -> LogReader:
        if len(self._labelled) >= MAX_NODES:
            raise PerfmonError(f"it names more than the limit of {MAX_NODES} nodes")
        log = NodeLog(
            self.kind, self.results, f"{self._prefix}task {int(label)}" if label.isdecimal() else label
        )
        log.take_date_from(self._unlabelled.log)
        return self.kind(log)

    def _pass_over(self, line: Line) -> bool:
        """A date with no label is the date of every task."""
        if self._unlabelled.log.read_date(line):
            for reader in self._labelled.values():
                reader.log.read_date(line)
        elif not is_blank(line.text):
            self.results.notes.skip(line)
        return False
