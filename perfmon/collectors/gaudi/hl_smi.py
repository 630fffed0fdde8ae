"""Gaudi cards through hl-smi, which is run for each reading."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.collectors.gaudi.vendor import QUERY, TOOL
from perfmon.collectors.gpus.readings import Roster, summary
from perfmon.collectors.system import tools
from perfmon.collectors.system.background import Background
from perfmon.collectors.system.openers import SEARCH_SECONDS, find_openings
from perfmon.collectors.system.threads import DaemonThread
from perfmon.parsers.hl_smi import parse_process_table, parse_query
from perfmon.parsers.values import pci_address
from perfmon.samples.devices import Gpu, GpuProcess, Gpus

NO_CARD = "no AIPs available"
FIRST_LIST_SECONDS = 2.0
HIDDEN_NOTE = "no process list: its holder is another user's, or in another container"
# Each class in sysfs, and the folder of its device files. The second is that of older drivers.
DEVICE_FILES = {"class/accel/accel[0-9]*": "/dev/accel", "class/habanalabs/hl[0-9]*": "/dev"}


class HlSmiCollector(Collector):
    name = TOOL
    finds_accelerators = True
    every = 1.0
    deadline = 10.0

    def __init__(self, settings: Settings, board: LatestReadings, sysfs: Path, proc: str = "/proc") -> None:
        super().__init__(settings, board)
        self._sysfs, self._proc = sysfs, proc
        self._roster = Roster(TOOL, row_by_row=True)
        self._cards: Sequence[Gpu] = ()
        self._thread = DaemonThread()
        self._holders = Background(self._find_holders, SEARCH_SECONDS)

    async def read(self) -> Sequence[Gpus]:
        output = await tools.run([tools.find(TOOL), *QUERY], self.notes)
        reading = parse_query(output.stdout)
        if reading is None:
            if NO_CARD in output.stdout + output.stderr and not self._cards:
                raise Absent("hl-smi finds no Gaudi card")
            raise tools.not_understood(output, self.notes)
        self._cards = reading.gpus
        holders = await self._holders.latest(FIRST_LIST_SECONDS) or {}
        cards = [_with_holders(card, holders.get(card.index)) for card in reading.gpus]
        reading = replace(reading, gpus=self._roster.with_lost(cards))
        self.notes.found = summary(reading)
        return [reading]

    async def _find_holders(self) -> dict[int, tuple[GpuProcess, ...]]:
        """By each card's number. The tool's table comes second, as it names no process in a container."""
        if openers := await self._thread.call(self._openers):
            return openers
        if all(card.vacant for card in self._cards):
            return {}
        return parse_process_table((await tools.run([tools.find(TOOL)], self.notes)).stdout)

    def _openers(self) -> dict[int, tuple[GpuProcess, ...]]:
        numbers = {card.pci_address: card.index for card in self._cards if card.pci_address}
        files = {
            f"{folder}/{entry.name}": numbers[address]
            for pattern, folder in DEVICE_FILES.items()
            for entry in self._sysfs.glob(pattern)
            if (address := pci_address((entry / "device").resolve().name)) in numbers
        }
        holders: dict[int, tuple[GpuProcess, ...]] = {}
        for opening in find_openings(files, self._proc) if files else ():
            holders.setdefault(files[opening.path], (GpuProcess(opening.pid),))  # a card takes one process
        return holders

    def close(self) -> None:
        self._holders.close()
        self._thread.close()


def _with_holders(card: Gpu, holders: tuple[GpuProcess, ...] | None) -> Gpu:
    if holders:
        return replace(card, processes=holders, vacant=False)
    return replace(card, note=HIDDEN_NOTE) if card.processes is None else card
