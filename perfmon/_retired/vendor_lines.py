"""What the readers of vendors' saved logs share: lines in, intervals out, and never the whole file."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.intervals import Interval
from perfmon.parsers.tables import DELIMITERS, Header, find_header, split
from perfmon.parsers.values import json_document

__all__ = ["DELIMITERS", "Header", "Interval", "Line", "Row", "documents", "find_header", "rounds", "split"]

T = TypeVar("T")

MAX_DOCUMENT_CHARACTERS = 4 << 20
MAX_ROWS = 4096  # in one interval


@dataclass(frozen=True)
class Row(Generic[T]):
    key: Hashable  # which device it is about
    value: T
    time: float | None


def rounds(rows: Iterable[Row[T] | None]) -> Iterator[tuple[list[T], float | None]]:
    """The values and the time of each interval. One ends where a device comes again, or at a None."""
    group: dict[Hashable, T] = {}
    time = None
    for row in rows:
        if group and (row is None or row.key in group):
            yield list(group.values()), time
            group = {}
        if row:
            time = time if group else row.time
            group[row.key] = row.value
            if len(group) > MAX_ROWS:
                raise PerfmonError(f"an interval has more than {MAX_ROWS} rows")
    if group:
        yield list(group.values()), time


def documents(lines: Iterable[Line]) -> Iterator[tuple[Line, Any, float | None]]:
    """Each JSON document, on one line or indented over many, with the time on a line before it.

    The document is None where one is damaged.
    """
    parts: list[str] = []
    size, time = 0, None
    for line in lines:
        text = line.text.rstrip()
        if not parts and (document := json_document(text)) is not None:
            yield line, document, time
            time = None
        elif text in ("{", "[") and (not parts or text == parts[0]):  # or the one before was cut short
            if parts:
                yield line, None, None
            parts, size = [text], 0
        elif parts:
            parts.append(text)
            size += len(text) + 1
            if size > MAX_DOCUMENT_CHARACTERS:
                raise PerfmonError(f"line {line.number}: a JSON object runs on for more than 4 MiB")
            if text[:1] in ("}", "]"):
                yield line, json_document("\n".join(parts)), time
                parts, time = [], None
        elif text.startswith("{"):
            yield line, None, None
        elif (stamp := line.time()) is not None:
            time = stamp
