"""AMD GPUs through amdgpu's sysfs files, which cost far less than a call of rocm-smi."""

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from perfmon.collectors.amd import rocm_smi
from perfmon.collectors.amd.amdgpu_files import AmdCard, find_cards, read_value
from perfmon.collectors.amd.kfd import Kfd
from perfmon.collectors.amd.stuck_busy import StuckBusyFilter
from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.gpus.readings import ProcessLists, hung, summary
from perfmon.collectors.system.background import Background
from perfmon.collectors.system.sweep import Sweeper
from perfmon.collectors.system.threads import DaemonThread, expect_end
from perfmon.parsers.rocm_smi import parse_pcie
from perfmon.samples.devices import DeviceStatus, Gpu, GpuDetails, Gpus
from perfmon.text import plural

SAMPLE_SECONDS = 0.2  # between looks at the instantaneous busy figure
NAMES_SECONDS = 600.0


class _BusySampler:
    """Looks at each card several times an interval. Its own thread is cheaper than a hop for each look.

    While a card hangs, the others have only the one look that comes with each reading.
    """

    def __init__(self, cards: Sequence[AmdCard]) -> None:
        self.stopping = threading.Event()
        self._looks: dict[AmdCard, deque[int | None]] = {card: deque(maxlen=4096) for card in cards}
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self.stopping.set()
        expect_end(self._thread)

    def _run(self) -> None:
        while not self.stopping.wait(SAMPLE_SECONDS):
            for card, looks in self._looks.items():
                looks.append(card.busy_percent())

    def take(self, card: AmdCard) -> tuple[int, ...]:
        """The looks since the last call, unless one failed: then they are not evenly spread."""
        looks = [self._looks[card].popleft() for _ in range(len(self._looks[card]))]
        known = tuple(busy for busy in looks if busy is not None)
        return known if len(known) == len(looks) else ()


class AmdgpuCollector(Collector):
    name = "amdgpu"
    finds_accelerators = True

    def __init__(
        self, settings: Settings, board: LatestReadings, handover: Failover, sysfs: Path = Path("/sys")
    ) -> None:
        super().__init__(settings, board)
        self.cards: list[AmdCard] = []
        self.handover = handover
        self._sysfs = sysfs
        self._driver: str | None = None
        self._kfd = Kfd(sysfs / "class/kfd/kfd", ())
        self._finder = DaemonThread()
        self._sweeper: Sweeper[AmdCard | Kfd] = Sweeper()
        self._sampler: _BusySampler | None = None
        self._stuck = StuckBusyFilter()
        self._names = Background(self._ask_for_names, NAMES_SECONDS)

    async def read(self) -> Sequence[Gpus]:
        if not self.cards:
            await self._finder.call(self._find)
        self._sampler = self._sampler or _BusySampler(self.cards)
        readings = await self._sweeper.sweep([*self.cards, self._kfd], _read)
        lists = readings.get(self._kfd)
        gpus = [
            self._complete(card, readings.get(card), lists if isinstance(lists, dict) else {})
            for card in self.cards
        ]
        reports = self.handover.claim()
        reading = await self._with_names(Gpus(tuple(gpus), self._driver))
        pairs = zip(reading.gpus, self.cards, strict=True)
        believed = (self._stuck.believable(gpu, card.graphics_version) for gpu, card in pairs)
        reading = replace(reading, gpus=tuple(believed))
        self.notes.found = summary(reading)
        return [reading] if reports else []

    def _find(self) -> None:
        drm = self._sysfs / "class/drm"
        self.notes.running(str(drm))
        cards = find_cards(drm)
        if not cards:
            raise Absent(f"no AMD GPU in {drm}")
        if all(card.busy_percent() is None for card in cards):
            raise Absent(f"the AMD GPUs in {drm} give no utilisation")
        kfd = self._sysfs / "class/kfd/kfd"
        self.notes.running(str(kfd))
        self._kfd = Kfd(kfd, {card.identity.pci_address for card in cards})
        self._driver = read_value(self._sysfs / "module/amdgpu/version") or None
        self.cards = cards

    def _complete(self, card: AmdCard, gpu: object, lists: ProcessLists) -> Gpu:
        recent = self._sampler.take(card) if self._sampler else ()
        if not isinstance(gpu, Gpu):
            return hung(card.identity)
        if gpu.status != DeviceStatus.OK:
            return gpu
        if recent and gpu.sm_percent is not None:
            mean, seconds = round(sum(recent) / len(recent)), round(len(recent) * SAMPLE_SECONDS, 2)
            gpu = replace(gpu, sm_percent=mean, recent_sm_percent=recent, recent_seconds=seconds)
        if gpu.pci_address not in lists:
            return replace(gpu, note=gpu.note or "no process list: /sys/class/kfd does not show this GPU")
        return replace(gpu, processes=lists[gpu.pci_address])

    async def _with_names(self, reading: Gpus) -> Gpus:
        """sysfs names only some cards, and has the driver's version only if it is a separate package."""
        unnamed = any(gpu.name is None for gpu in reading.gpus)
        told = await self._names.latest(first_wait=0.7 * unnamed) if unnamed or not reading.driver else None
        if told is None:
            return reading
        names = {gpu.pci_address: gpu.name for gpu in told.gpus}
        gpus = tuple(replace(gpu, name=gpu.name or names.get(gpu.pci_address)) for gpu in reading.gpus)
        return Gpus(gpus, reading.driver or told.driver)

    async def _ask_for_names(self) -> Gpus:
        return (await rocm_smi.query(rocm_smi.IDENTITY, self.notes))[0]

    def close(self) -> None:
        self.handover.release()
        self._names.close()
        self._finder.close()
        self._sweeper.close()
        if self._sampler:
            self._sampler.close()
        self._sampler = None


def _read(source: AmdCard | Kfd) -> Gpu | ProcessLists:
    """The process lists go in the same sweep as the cards, to spare a second thread."""
    return source.read() if isinstance(source, AmdCard) else source.processes()


class AmdPcieCollector(Collector):
    """PCIe traffic, which the driver measures by sleeping for a second, so each GPU gets a thread."""

    name = "rocm-pcie"
    every = 30.0
    deadline = 30.0

    def __init__(self, settings: Settings, board: LatestReadings, amdgpu: AmdgpuCollector) -> None:
        super().__init__(settings, board)
        self._amdgpu = amdgpu
        self._threads: defaultdict[AmdCard, DaemonThread] = defaultdict(DaemonThread)

    async def read(self) -> Sequence[GpuDetails]:
        if await self._amdgpu.handover.preferred_works():
            self.notes.running("each card's pcie_bw")
            calls = (self._threads[card].call(card.read_pcie) for card in self._amdgpu.cards)
            details = tuple(filter(None, await asyncio.gather(*calls)))
        else:
            try:
                _, document = await rocm_smi.query(["--showuniqueid", "--showbus", "--showbw"], self.notes)
            except Absent as error:
                raise Absent(
                    "no AMD GPU in sysfs or through rocm-smi, which alone give PCIe traffic"
                ) from error
            details = parse_pcie(document)
        if not details:
            raise Absent("these AMD GPUs do not measure PCIe traffic")
        self.notes.found = f"PCIe on {plural(len(details), 'GPU')}"
        return [GpuDetails(details)]

    def close(self) -> None:
        for thread in self._threads.values():
            thread.close()
