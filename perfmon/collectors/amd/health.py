"""AMD GPUs' uncorrected memory errors, from amdgpu's RAS files. Each read asks the GPU's firmware."""

from collections.abc import Sequence

from perfmon.collectors.amd.amdgpu import AmdgpuCollector
from perfmon.collectors.amd.amdgpu_files import AmdCard
from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.collectors.system.sweep import Sweeper
from perfmon.samples.health import GpuHealth, HealthChecks
from perfmon.text import plural

HEALTH_SECONDS = 30.0


class AmdHealthCollector(Collector):
    name = "amdgpu-health"
    every = HEALTH_SECONDS
    deadline = 20.0

    def __init__(self, settings: Settings, board: LatestReadings, amdgpu: AmdgpuCollector) -> None:
        super().__init__(settings, board)
        self._amdgpu = amdgpu
        self._sweeper: Sweeper[AmdCard] = Sweeper()

    async def read(self) -> Sequence[HealthChecks]:
        if not await self._amdgpu.handover.preferred_works():
            raise Absent("not needed: no AMD GPU through sysfs")
        self.notes.running("each card's ras folder")
        counts = await self._sweeper.sweep(self._amdgpu.cards, AmdCard.uncorrected_errors)
        gpus = tuple(
            GpuHealth(card.identity.id, uncorrected_errors=count)
            for card, count in counts.items()
            if count is not None
        )
        if not gpus:
            raise Absent("these AMD GPUs give no count of memory errors")
        self.notes.found = f"ECC on {plural(len(gpus), 'GPU')}"
        return [HealthChecks(gpus)]

    def close(self) -> None:
        self._sweeper.close()
