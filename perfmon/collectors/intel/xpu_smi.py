"""Intel GPUs through one long-running `xpu-smi dump`, with what the driver's files add to it."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from perfmon.collectors.base import Absent, Collector, Failed, LatestReadings, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.gpus.readings import Roster, summary
from perfmon.collectors.intel.clients import IN_USE_BYTES, holders_among
from perfmon.collectors.intel.drm import Cards
from perfmon.collectors.intel.tiles import TileUse
from perfmon.collectors.intel.vendor import DISCOVERY, DUMP, TOOL
from perfmon.collectors.system import tools
from perfmon.collectors.system.background import Background
from perfmon.parsers.values import json_document
from perfmon.parsers.xpu_smi import parse_discovery, parse_dump_header, parse_dump_row, parse_ps
from perfmon.samples.devices import Gpu, GpuProcess, Gpus

NO_GPU = "Level Zero Initialization Error"
START_SECONDS = 10.0  # the longest that a run of the tool may take, as it first opens every GPU
PS_SECONDS = 9.9  # between runs of `xpu-smi ps`, for the same reason
FIRST_LIST_SECONDS = 2.0


class XpuSmiCollector(Collector):
    name = TOOL
    finds_accelerators = True
    streams = True

    def __init__(self, settings: Settings, board: LatestReadings, handover: Failover, cards: Cards) -> None:
        super().__init__(settings, board)
        self._handover, self._cards = handover, cards
        self._seconds = max(1, int(settings.interval))  # it takes only whole seconds
        self.deadline = self._seconds + 2 * START_SECONDS + tools.PATIENCE_SECONDS
        self._identities: dict[int, Gpu] = {}
        self._stream: tools.Stream | None = None
        self._header: list[str] = []
        self._rounds: tools.Rounds[Gpu] = tools.Rounds(lambda gpu: (gpu.index,))
        self._roster = Roster(TOOL, row_by_row=True)
        self._tiles = TileUse(self.notes)
        self._ps = Background(self._ask_for_processes, PS_SECONDS)
        self._totals: dict[int, int | None] = {}  # of memory, which a row gives only roughly

    async def read(self) -> Sequence[Gpus]:
        seconds = self._seconds if self._stream else self._seconds + START_SECONDS - tools.PATIENCE_SECONDS
        rows = await self._rounds.next(self._stream or await self._start(), self._parse, seconds)
        from_files = {card.pci_address: card for card in await self._cards.read()}
        gpus = await self._tiles.corrected([self._identified(row) for row in rows])
        gpus = await self._with_processes([_completed(gpu, from_files.get(gpu.pci_address)) for gpu in gpus])
        reading = Gpus(self._roster.with_lost(gpus))
        self.notes.found = summary(reading)
        return [reading] if self._handover.claim() else []

    async def _start(self) -> tools.Stream:
        tool = tools.find(TOOL)
        if not self._identities:
            self._identities = await self._discover(tool)
        self._stream = tools.Stream([tool, *DUMP, "-i", str(self._seconds)], self.notes)
        await self._stream.start()
        return self._stream

    async def _discover(self, tool: str) -> dict[int, Gpu]:
        try:
            output = await asyncio.wait_for(tools.run([tool, *DISCOVERY], self.notes), START_SECONDS)
        except asyncio.TimeoutError:
            raise Failed(f"no answer in {START_SECONDS:g} s") from None
        found = parse_discovery(json_document(output.stdout))
        if found == [] or (NO_GPU in output.stdout + output.stderr and not self._cards.folders):
            raise Absent("xpu-smi finds no Intel GPU")
        if found is None and self._cards.folders:  # the driver's files would then go by other ids
            raise tools.not_understood(output, self.notes)
        return {gpu.index: gpu for gpu in found or ()}

    def _parse(self, line: str) -> list[Gpu] | None:
        if header := parse_dump_header(line):
            self._header = header
            return []
        row = parse_dump_row(self._header, line)
        return [row] if row else None

    def _identified(self, row: Gpu) -> Gpu:
        known = self._identities.get(row.index, row)
        total = self._totals[row.index] = self._totals.get(row.index) or row.memory_total_bytes
        total = total and max(total, row.memory_used_bytes or 0)
        return replace(
            row, id=known.id, name=known.name, pci_address=known.pci_address, memory_total_bytes=total
        )

    async def _with_processes(self, gpus: list[Gpu]) -> list[Gpu]:
        """The tool is asked only where the driver's files name nobody."""
        if any(gpu.processes is not None for gpu in gpus):
            return gpus
        lists = await self._ps.latest(FIRST_LIST_SECONDS)
        if lists is None:
            return [replace(gpu, note=gpu.note or f"no process list: {self._ps.problem}") for gpu in gpus]
        return [_with_holders(gpu, holders_among(lists.get(gpu.index, ()))) for gpu in gpus]

    async def _ask_for_processes(self) -> dict[int, list[GpuProcess]]:
        output = await tools.run([tools.find(TOOL), "ps"], self.notes)
        lists = parse_ps(output.stdout)
        if lists is None:
            raise tools.not_understood(output, self.notes)
        return lists

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None
        self._ps.close()
        self._tiles.close()
        self._cards.close()
        self._handover.release()


def _with_holders(gpu: Gpu, holders: tuple[GpuProcess, ...]) -> Gpu:
    """The tool's list may be old, or lack other users' processes, so it alone proves no vacancy."""
    is_empty = gpu.memory_used_bytes is not None and gpu.memory_used_bytes < IN_USE_BYTES
    return replace(gpu, processes=holders, vacant=is_empty and not holders)


def _completed(gpu: Gpu, from_files: Gpu | None) -> Gpu:
    if from_files is None:
        return gpu
    if gpu.sm_percent is None and from_files.sm_percent is not None:
        gpu = replace(gpu, sm_percent=from_files.sm_percent, note=None)
    return replace(
        gpu,
        memory_used_bytes=gpu.memory_used_bytes or from_files.memory_used_bytes,
        memory_total_bytes=from_files.memory_total_bytes or gpu.memory_total_bytes,
        power_limit_watts=from_files.power_limit_watts,
        processes=from_files.processes,
        vacant=from_files.vacant,
    )
