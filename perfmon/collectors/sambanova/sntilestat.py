"""SambaNova tiles through one long-running sntilestat."""

import asyncio
import time
from collections.abc import Sequence

from perfmon.collectors.base import Collector, Failed, LatestReadings, Settings
from perfmon.collectors.system import tools
from perfmon.parsers.sntilestat import is_table_header, parse_table_row, tile_rank
from perfmon.parsers.sntilestat_json import find_platform, find_tiles
from perfmon.parsers.values import json_document
from perfmon.samples.devices import Tile, Tiles
from perfmon.text import plural

FOLDER = "/opt/sambaflow/bin"
COUNT = 1_000_000_000  # no value means "for ever"


class SntilestatCollector(Collector):
    name = "sntilestat"
    finds_accelerators = True
    streams = True

    def __init__(self, settings: Settings, board: LatestReadings, folder: str = FOLDER) -> None:
        super().__init__(settings, board)
        self._folder = folder
        self._stream: tools.Stream | None = None
        self._rounds = tools.Rounds(tile_rank)
        self._as_json: bool | None = None  # None until one of the two forms has given tiles
        self._seconds = max(1, int(settings.interval))  # only whole seconds are documented
        self.deadline = 3 * (self._seconds + tools.PATIENCE_SECONDS)
        self._started = 0.0
        self._headers = 0  # JSON objects with no tile since the start
        self._platform: str | None = None

    async def read(self) -> Sequence[Tiles]:
        tiles = await (self._first() if self._as_json is None else self._next(self._as_json))
        form = "--json" if self._as_json else "its table, since --json gave no tile"
        self.notes.found = (
            f"{plural(len(tiles), 'tile')} of {self._platform or 'an unnamed platform'} from {form}"
        )
        return [Tiles(tuple(tiles), self._seconds, self._platform)]

    async def _first(self) -> list[Tile]:
        try:
            tiles, self._as_json = await self._next(as_json=True), True
        except Failed:
            self.close()
            tiles, self._as_json = await self._next(as_json=False), False
        return tiles

    async def _next(self, as_json: bool) -> list[Tile]:
        if self._stream:
            try:
                return await self._rounds.next(self._stream, self._parse, self._seconds)
            except tools.Ended as end:
                if end.status or self._stream.complaint:
                    raise
            # It only ran out of intervals, so start again with no gap, but never in a tight loop.
            self.close()
            await asyncio.sleep(self._started + self._seconds - time.monotonic())
        argv = [tools.find(self.name, self._folder), "-i", str(self._seconds), "--count", str(COUNT)]
        self._stream = tools.Stream([*argv, "--json"] if as_json else argv, self.notes)
        self._started, self._headers = time.monotonic(), 0
        await self._stream.start()
        return await self._rounds.next(self._stream, self._parse, self._seconds)

    def _parse(self, line: str) -> list[Tile] | None:
        document = json_document(line) if line.lstrip()[:1] in "{[" else None
        if document is None:
            row = parse_table_row(line)
            return [row[1]] if row else [] if is_table_header(line) else None
        if tiles := find_tiles(document):
            return tiles
        self._headers += 1
        if self._headers == 1:
            self._platform = find_platform(document) or self._platform
            return []
        if self._as_json is None:
            self.notes.not_understood = line[: tools.KEPT_CHARACTERS]
            raise Failed("--json gives no tile")
        return None

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None
