"""Totals of one node's GPUs and tiles."""

from collections.abc import Collection
from dataclasses import dataclass, field

from perfmon.reports.figures import total
from perfmon.reports.recorded.meters import Growth, Mean
from perfmon.samples.devices import Gpu, GpuDetails, Gpus, Tile, Tiles

TILE_STATES = ("exec", "idle", "pload", "aload", "chkpt", "quiesce")
MOST_GPU_WATTS = 3000.0


@dataclass(slots=True)
class GpuTotals:
    latest: Gpu
    first_time: float
    time: float
    first_holders: frozenset[int]
    used: bool = False  # by the run
    foreign: bool = False  # held by a process that is not the run's
    percent: float | None = None  # the latest
    busy: Mean = field(default_factory=Mean)
    power: Mean = field(default_factory=Mean)
    energy: Growth = field(default_factory=lambda: Growth(MOST_GPU_WATTS))
    peak_memory_bytes: int | None = None
    pcie: Mean = field(default_factory=Mean)
    link: Mean = field(default_factory=Mean)
    pipes: Mean = field(default_factory=Mean)
    dram: Mean = field(default_factory=Mean)

    @property
    def meter(self) -> tuple[float | None, float | None]:
        """Joules and mean watts: from the counter or, where there is none, from the power readings."""
        if self.energy.seconds:
            return self.energy.total, self.energy.mean_rate
        return self.power.total, self.power.value


@dataclass(slots=True)
class TileTotals:
    latest: Tile
    used: bool = False
    states: dict[str, Mean] = field(default_factory=lambda: {state: Mean() for state in TILE_STATES})


class DeviceTotals:
    def __init__(self) -> None:
        self.gpus: dict[str, GpuTotals] = {}
        self.tiles: dict[str, TileTotals] = {}
        self._details_time: float | None = None

    def add_gpus(
        self,
        time: float,
        reading: Gpus,
        longest: float,
        ours: Collection[int] | None,
        unseen: Collection[int],
    ) -> None:
        """`ours` are the run's processes, or None if every holder counts. `longest` tells a gap."""
        for gpu in reading.gpus:
            totals = self.gpus.get(gpu.id)
            if totals is None:
                totals = self.gpus[gpu.id] = GpuTotals(gpu, time, time, frozenset(_holders(gpu)))
            seconds, recent = time - totals.time, gpu.recent_sm_percent
            percent = sum(recent) / len(recent) if recent else gpu.sm_percent
            totals.latest, totals.time, totals.percent = gpu, time, percent
            if 0 < seconds <= longest:
                totals.busy.add(percent, seconds)
                totals.power.add(gpu.power_watts, seconds)
            totals.energy.add(time, gpu.energy_joules)
            if gpu.memory_used_bytes is not None and gpu.memory_used_bytes >= (totals.peak_memory_bytes or 0):
                totals.peak_memory_bytes = gpu.memory_used_bytes
            if not totals.used:
                holders = _holders(gpu)
                # In a container the driver's PIDs match no process, so a newcomer is taken for the run's.
                totals.used = any(
                    ours is None or pid in ours or (pid in unseen and pid not in totals.first_holders)
                    for pid in holders
                ) or bool(percent and not holders and not totals.foreign)
                totals.foreign |= bool(holders)

    def add_details(self, time: float, reading: GpuDetails, longest: float) -> None:
        seconds = min(longest, time - self._details_time) if self._details_time else 1.0
        self._details_time = time
        for detail in reading.gpus:
            if seconds > 0 and (totals := self.gpus.get(detail.id)):
                pcie = total((detail.pcie_rx_bytes_per_second, detail.pcie_tx_bytes_per_second))
                totals.pcie.add(detail.pcie_bytes_per_second if pcie is None else pcie, seconds)
                totals.link.add(
                    total((detail.link_rx_bytes_per_second, detail.link_tx_bytes_per_second)), seconds
                )
                if detail.tensor_active_percent is not None or detail.float_active_percent is not None:
                    pipes = max(detail.tensor_active_percent or 0, detail.float_active_percent or 0)
                    totals.pipes.add(pipes, seconds)
                totals.dram.add(detail.dram_active_percent, seconds)

    def add_tiles(self, reading: Tiles, ours: Collection[int] | None) -> None:
        """A tile's time counts only while the run holds it."""
        for tile in reading.tiles:
            totals = self.tiles.get(tile.id) or self.tiles.setdefault(tile.id, TileTotals(tile))
            totals.latest = tile
            if (tile.pid is not None or tile.exec_percent) and (ours is None or tile.pid in ours):
                totals.used = True
                for state, mean in totals.states.items():
                    mean.add(getattr(tile, f"{state}_percent"), reading.seconds)


def _holders(gpu: Gpu) -> list[int]:
    return [process.pid for process in gpu.processes or ()] + [
        p for mig in gpu.mig_instances for p in mig.pids
    ]
