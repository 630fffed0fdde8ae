"""A GPU's utilisation is the mean over its tiles, so a healthy job on one tile of two would read 50%."""

import asyncio
import re
from collections import Counter

from msgspec.structs import replace

from perfmon.collectors.base import Failed, Notes
from perfmon.collectors.intel.clients import IN_USE_BYTES
from perfmon.collectors.intel.vendor import TOOL, tile_memory_dump
from perfmon.collectors.system import tools
from perfmon.collectors.system.background import DEADLINE_SECONDS, Background
from perfmon.parsers.xpu_smi import MOST_TILES, parse_dump_header, parse_dump_row
from perfmon.samples.devices import Gpu

TWO_TILES = re.compile(r"Max 1[345]50")
ONE_TILE_PERCENT = 51  # above this, both tiles must be at work
ASK_SECONDS = 9.9  # each run of the tool first opens every GPU
FIRST_ANSWER_SECONDS = 1.0

ONE_TILE_NOTE = "one of its two tiles is in use, and the utilisation is that tile's"
PENDING_NOTE = "no utilisation until xpu-smi has said which of its tiles are in use"
MEAN_NOTE = "the utilisation is the mean of two tiles, so a job on one of them reads at most 50%"


class TileUse:
    """Asks xpu-smi which tiles have memory in use, but only while some GPU's figure depends on that."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._counts = Background(self._count_tiles_in_use, ASK_SECONDS)

    async def corrected(self, gpus: list[Gpu]) -> list[Gpu]:
        """With the utilisation of the tiles that are in use."""
        if not any(map(_may_use_one_tile, gpus)):
            return gpus
        counts = await self._counts.latest(FIRST_ANSWER_SECONDS)
        return [self._corrected(gpu, counts) if _may_use_one_tile(gpu) else gpu for gpu in gpus]

    def _corrected(self, gpu: Gpu, counts: Counter[int] | None) -> Gpu:
        if self._counts.is_pending:
            return replace(gpu, sm_percent=None, note=PENDING_NOTE)
        if counts is None:
            return replace(gpu, note=MEAN_NOTE)
        if counts[gpu.index] == 1:
            return replace(gpu, sm_percent=min(100.0, MOST_TILES * (gpu.sm_percent or 0)), note=ONE_TILE_NOTE)
        return gpu

    async def _count_tiles_in_use(self) -> Counter[int]:
        """By each GPU's number. Older versions of the tool take only one tile at a time."""
        in_use = await asyncio.gather(*map(self._gpus_using, range(MOST_TILES)))
        return Counter(index for indexes in in_use for index in indexes)

    async def _gpus_using(self, tile: int) -> set[int]:
        stream = tools.Stream([tools.find(TOOL), *tile_memory_dump(tile)], self._notes)
        header: list[str] = []
        indexes = set()
        try:
            await stream.start()
            while (line := await stream.line(DEADLINE_SECONDS)) is not None:
                header = parse_dump_header(line) or header
                if header and "TILE" not in header:
                    break
                row = parse_dump_row(header, line)
                if row and (row.memory_used_bytes or 0) >= IN_USE_BYTES:
                    indexes.add(row.index)
        except tools.Ended as end:
            if header and end.status == 0:
                return indexes
        finally:
            stream.close()
        raise Failed("xpu-smi gives no figures for tiles")

    def close(self) -> None:
        self._counts.close()


def _may_use_one_tile(gpu: Gpu) -> bool:
    has_two = bool(TWO_TILES.search(gpu.name or ""))
    return has_two and 0 < (gpu.sm_percent or 0) <= ONE_TILE_PERCENT
