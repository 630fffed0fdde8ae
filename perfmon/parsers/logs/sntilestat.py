"""sntilestat's table, also pasted, and its CSV and JSON, whose names are not public."""

import re
from typing import Any

from msgspec.structs import replace

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line, UnendedLine
from perfmon.parsers.logs.base import LogReader, NodeLog
from perfmon.parsers.logs.json_log import JsonLog
from perfmon.parsers.logs.notes import Flaw
from perfmon.parsers.sntilestat import (
    NEEDED,
    is_table_header,
    key_name,
    make_tile,
    parse_table_row,
    tile_name,
)
from perfmon.parsers.sntilestat_json import find_platform, find_tiles, own_name, search
from perfmon.parsers.tables import Header, find_header, is_blank, split
from perfmon.parsers.timestamps import is_date_line
from perfmon.parsers.values import number, words
from perfmon.samples.devices import Tile, Tiles

SECONDS = 5.0  # the tool's default interval
MAX_COMMAND = 4096

_DELIMITED = re.compile(r'TILE_\d+"?([,;|\t])', re.IGNORECASE)
_PROMPT = re.compile(r"(\(\S+\) )?(\[[^\]]*\]|\S*)[$#%>]( |$)|\^C|\++ ")
_MESSAGE = re.compile(r"[:,] |%\|")  # in a job's prints and progress bars, and seldom in a command


def table_row(line: Line) -> tuple[str, Tile] | None:
    """Also a row of delimited cells in the table's order, for a CSV with no header."""
    delimited = _DELIMITED.search(line.text)
    return parse_table_row(" ".join(split(line.text, delimited[1])) if delimited else line.text)


def csv_header(line: Line) -> Header | None:
    return find_header(line, key_name, NEEDED.issubset)


class TileTable(LogReader):
    """The table, or the CSV."""

    tool = "sntilestat"
    seconds = SECONDS

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._header: Header | None = None  # of the CSV
        self._time: float | None = None
        self._unfinished: Tile | None = None  # a paste may have wrapped its command

    def read(self, line: Line) -> bool:
        text = line.text.strip()
        unfinished, self._unfinished = self._unfinished, None
        if is_blank(text) or text.startswith(("{", "[{", '"name"')):
            return False
        if self._read_csv_row(line) if self._header else self._read_table_row(line):
            return True
        if self._read_header(line):
            return True
        if unfinished and not (_PROMPT.match(text) or _MESSAGE.search(text) or is_date_line(text)):
            self._unfinished = replace(unfinished, command=f"{unfinished.command} {text}"[:MAX_COMMAND])
            self.log.devices()[unfinished.id] = self._unfinished
            return True
        return False

    def _read_header(self, line: Line) -> bool:
        if "load" not in line.text.lower():
            return False
        if is_table_header(line.text) and "\t" not in line.text:
            self._header = None
            self.log.end_interval()
        elif "{" not in line.text and (header := csv_header(line)):
            self._header = header
        else:
            return False
        self.log.notes.no_rows = f"there are no readings under the header in line {line.number}"
        return True

    def _read_table_row(self, line: Line) -> bool:
        row = table_row(line)
        if row is None:
            return False
        before, tile = row
        self._add(line, tile, line.time(before))
        self._unfinished = tile if tile.command else None
        return True

    def _read_csv_row(self, line: Line) -> bool:
        assert self._header is not None
        try:
            cells = self._header.cells(line, rest="command")
        except PerfmonError as error:
            self.log.notes.refusal = self.log.notes.refusal or str(error)
            return False
        parts = own_name(cells)
        if "tile" not in parts or not cells.keys() >= NEEDED:
            return False
        if isinstance(line, UnendedLine) and len(cells) < len(self._header.columns):
            self.log.notes.count(Flaw.CUT, line.number, line.text)
            return True
        written = " ".join(cells.get(column, "") for column in ("date", "time", "timestamp", "datetime"))
        host = words(cells.get("host") or cells.get("hostname"))
        self._add(line, make_tile(tile_name(parts), cells), line.time(written), host)
        return True

    def _add(self, line: Line, tile: Tile, time: float | None, host: str | None = None) -> None:
        if time is not None and time != self._time and host is None:
            self.log.end_interval()
        self._time = time
        self.log.add(line, tile, time, host)


class TileJson(JsonLog):
    tool = "sntilestat"

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._platform: str | None = None
        self._host: str | None = None
        self._seconds = SECONDS

    def read_document(self, document: Any) -> bool:
        # A list holds one interval's tiles, or a whole log that `jq -s` has gathered.
        is_gathered = isinstance(document, list) and len(find_tiles(document[:1])) != 1
        understood = [self._read_part_of_log(part) for part in (document if is_gathered else [document])]
        return any(understood)

    def _read_part_of_log(self, document: Any) -> bool:
        tiles = find_tiles(document)
        if not tiles:
            return self._read_header(document)
        intervals: list[dict[str, Tile]] = [{}]
        for tile in tiles:
            if tile.id in intervals[-1]:
                intervals.append({})
            intervals[-1][tile.id] = tile
        for interval in intervals:
            reading = Tiles(tuple(interval.values()), self._seconds, self._platform)
            self.add(reading, self.time_in(document), self._host)
        return True

    def _read_header(self, document: Any) -> bool:
        platform, host = find_platform(document), words(search(document, "hostname", "host", "node"))
        seconds = number(search(document, "interval", "intervalseconds", "intervalsec", "intervals"))
        self._platform, self._host = platform or self._platform, host or self._host
        if seconds and 0 < seconds <= 86400:
            self._seconds = seconds
        return bool(platform or host or seconds)
