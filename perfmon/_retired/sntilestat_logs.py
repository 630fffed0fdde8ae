"""Saved output of sntilestat: its table, also pasted, and its CSV, whose columns are not public."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from perfmon._retired.vendor_lines import Header, Interval, Line, Row, rounds
from perfmon.parsers.logs.sntilestat import csv_header, table_row
from perfmon.parsers.sntilestat import (
    NEEDED,
    is_table_header,
    make_tile,
    tile_name,
)
from perfmon.parsers.sntilestat_json import own_name
from perfmon.samples.devices import Tile, Tiles

__all__ = ["csv_header", "read_csv", "read_table", "table_row"]

SECONDS = 5.0  # the tool's default interval
MAX_COMMAND = 4096

_PROMPT = re.compile(r"(\(\S+\) )?(\[[^\]]*\]|\S*)[$#%>]( |$)|\^C")


def read_table(lines: Iterable[Line]) -> Iterator[Interval]:
    return _intervals(_table_rows(lines))


def _table_rows(lines: Iterable[Line]) -> Iterator[Row[Tile] | None]:
    """A row is held back until the next line shows whether its command goes on there."""
    held: Row[Tile] | None = None
    time = None
    for line in lines:
        row, text = table_row(line), line.text.strip()
        stamp = line.time(row[0] if row else text)
        boundary = (stamp is not None and stamp != time) or (not row and is_table_header(text))
        if held and held.value.command and text and not (row or boundary or _PROMPT.match(text)):
            command = f"{held.value.command} {text}"[:MAX_COMMAND]
            held = Row(held.key, replace(held.value, command=command), held.time)
            continue
        if held:
            yield held
        if boundary:
            yield None
        time = time if stamp is None else stamp
        held = Row(row[1].id, row[1], time) if row else None
    yield held


def read_csv(header: Header, lines: Iterable[Line]) -> Iterator[Interval]:
    return _intervals(_csv_rows(header, lines))


def _csv_rows(header: Header, lines: Iterable[Line]) -> Iterator[Row[Tile] | None]:
    time = None
    for line, cells in header.rows(lines, rest="command"):
        parts = own_name(cells)
        is_tile = "tile" in parts and cells.keys() >= NEEDED
        written = " ".join(cells.get(column, "") for column in ("date", "time", "timestamp", "datetime"))
        stamp = line.time(written if is_tile else None)
        if stamp is not None and stamp != time:
            time = stamp
            yield None
        if is_tile:
            tile = make_tile(tile_name(parts), cells)
            yield Row(tile.id, tile, time)


def _intervals(rows: Iterable[Row[Tile] | None]) -> Iterator[Interval]:
    for tiles, time in rounds(rows):
        yield Interval(Tiles(tuple(tiles), SECONDS), time, SECONDS)
