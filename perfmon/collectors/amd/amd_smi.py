"""AMD GPUs through amd-smi, for nodes where amdgpu's sysfs files give no utilisation."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from perfmon.collectors.amd.health import HEALTH_SECONDS
from perfmon.collectors.amd.kfd import Kfd
from perfmon.collectors.amd.rocm_smi import FOLDER
from perfmon.collectors.amd.stuck_busy import StuckBusyFilter
from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.gpus.readings import Roster, summary
from perfmon.collectors.system import tools
from perfmon.collectors.system.background import Background
from perfmon.parsers.amd_smi import parse_error_counts, parse_identities, parse_metrics, parse_process_lists
from perfmon.parsers.values import json_document
from perfmon.samples.devices import Gpu, GpuProcess, Gpus
from perfmon.samples.health import GpuHealth, HealthChecks

T = TypeVar("T")

STATIC = ("static", "--asic", "--bus", "--driver")
METRIC = ("metric", "--usage", "--power", "--mem-usage", "--temperature")
ERRORS = ("metric", "--ecc")
NO_GPU = ("driver not initialized", "drivers not loaded", "unable to detect any gpu")
PROCESS_SECONDS = 4.9
FIRST_LIST_SECONDS = 2.0


class AmdSmiCollector(Collector):
    name = "amd-smi"
    finds_accelerators = True
    every = 1.0  # each call starts a Python, and its loop mode prints no JSON in some versions
    deadline = 9.0  # a little less than rocm-smi's, which waits for this one's first answer

    def __init__(
        self, settings: Settings, board: LatestReadings, of_sysfs: Failover, own: Failover, sysfs: Path
    ) -> None:
        """It stands in for sysfs through the first failover, and rocm-smi for it through the second."""
        super().__init__(settings, board)
        self._of_sysfs, self._own, self._sysfs = of_sysfs, own, sysfs
        self._identities: Gpus | None = None
        self._kfd: Kfd | None = None
        self._stuck = StuckBusyFilter()
        self._roster = Roster(self.name)
        self._lists = Background(self._ask_for_processes, PROCESS_SECONDS)
        self._error_counts = Background(self._ask_for_error_counts, HEALTH_SECONDS)
        self._posted_counts: dict[int, int] | None = None
        self._is_standing_in = False

    async def read(self) -> Sequence[Gpus | HealthChecks]:
        await self._of_sysfs.stand_in()
        self._is_standing_in = True
        if self._identities is None:
            await self._identify()
        reading = await self._ask(METRIC, lambda document: parse_metrics(document, self._identities))
        gpus = [self._stuck.believable(gpu) for gpu in await self._with_processes(reading.gpus)]
        reading = replace(reading, gpus=self._roster.with_lost(gpus))
        await self._of_sysfs.stand_in()
        self.notes.found = summary(reading)
        return [reading, *await self._new_checks(reading.gpus)] if self._own.claim() else []

    async def _new_checks(self, gpus: Sequence[Gpu]) -> list[HealthChecks]:
        counts = await self._error_counts.latest()
        if not counts or counts is self._posted_counts:
            return []
        self._posted_counts = counts
        checks = (GpuHealth(gpu.id, uncorrected_errors=counts.get(gpu.index)) for gpu in gpus)
        return [HealthChecks(tuple(checks))]

    async def _ask_for_error_counts(self) -> dict[int, int]:
        return await self._ask(ERRORS, parse_error_counts)

    async def _ask(self, arguments: Sequence[str], parse: Callable[[object], T | None]) -> T:
        """The tool may exit 0 when it fails, so only its output counts."""
        output = await tools.run([tools.find(self.name, FOLDER), *arguments, "--json"], self.notes)
        answer = parse(json_document(output.stdout))
        if answer is not None:
            return answer
        if any(words in (output.stdout + output.stderr).lower() for words in NO_GPU):
            raise Absent("amd-smi finds no AMD GPU")
        raise tools.not_understood(output, self.notes)

    async def _identify(self) -> None:
        """Without an answer, the GPUs go by their numbers alone."""
        identities = await self._ask(STATIC, lambda document: parse_identities(document) or Gpus(()))
        addresses = {gpu.pci_address for gpu in identities.gpus}
        if len(addresses) == len(identities.gpus):  # or else they are partitions, which Kfd would merge
            self._kfd = Kfd(self._sysfs / "class/kfd/kfd", addresses)
        self._identities = identities

    async def _with_processes(self, gpus: Sequence[Gpu]) -> list[Gpu]:
        """The driver's own lists come first: some versions of the tool put every process on every GPU."""
        by_address = self._kfd.processes() if self._kfd else {}
        if all(gpu.pci_address in by_address for gpu in gpus):
            return [replace(gpu, processes=by_address[gpu.pci_address or ""]) for gpu in gpus]
        lists = await self._lists.latest(FIRST_LIST_SECONDS)
        if lists is None:
            return [replace(gpu, note=gpu.note or f"no process list: {self._lists.problem}") for gpu in gpus]
        return [replace(gpu, processes=lists.get(gpu.index)) for gpu in gpus]

    async def _ask_for_processes(self) -> dict[int, tuple[GpuProcess, ...]]:
        return await self._ask(["process"], parse_process_lists)

    def close(self) -> None:
        if self._identities and not self._identities.gpus:
            self._identities = None  # ask again
        if self._is_standing_in:
            self._of_sysfs.stand_down()
        self._is_standing_in = False
        self._own.release()
        self._lists.close()
        self._error_counts.close()


class LastResort(Failover):
    """Lets rocm-smi report only while neither sysfs nor amd-smi does."""

    def __init__(self, of_sysfs: Failover) -> None:
        super().__init__(AmdSmiCollector.name)
        self._of_sysfs = of_sysfs
        self._is_standing_in = False

    async def stand_in(self) -> None:
        await super().stand_in()
        await self._of_sysfs.stand_in()
        self._is_standing_in = True

    def stand_down(self) -> None:
        super().stand_down()
        if self._is_standing_in:
            self._of_sysfs.stand_down()
        self._is_standing_in = False
