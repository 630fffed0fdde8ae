"""Totals of one node's GPUs and tiles. Busy shares, holders and labels are the model's."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import cast

from perfmon.model.devices import Device, Devices
from perfmon.model.plausible import plausible_detail
from perfmon.reports.figures import known, total
from perfmon.reports.recorded.meters import Growth, Mean
from perfmon.samples.devices import DeviceStatus, Gpu, GpuDetails, Gpus, Tile, Tiles

EXECUTING = "exec"
TILE_STATES = (EXECUTING, "idle", "pload", "aload", "chkpt", "quiesce")
MOST_GPU_WATTS = 3000.0
FAILED = frozenset({DeviceStatus.LOST, DeviceStatus.HUNG})
# A monitoring query or a stray context shows as a percent or so. A GPU did no work of the run's if its
# mean is below this, and also below that share of the node's busiest, so that a light run still has one.
STRAY_PERCENT = 2.0
STRAY_SHARE_OF_BUSIEST = 0.05


@dataclass(slots=True)
class Outage:
    """From the first reading in which a GPU was lost or hung to the last."""

    status: DeviceStatus
    start: float
    end: float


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
    label: str = ""
    draws: bool = False  # a display server is on it
    named: bool = False  # by a finding
    outage: Outage | None = None

    @property
    def meter(self) -> tuple[float | None, float | None]:
        """Joules and mean watts: from the counter or, where there is none, from the power readings."""
        if self.energy.seconds:
            return self.energy.total, self.energy.mean_rate
        return self.power.total, self.power.value

    def add(self, time: float, device: Device, longest: float, logged_seconds: float | None = None) -> None:
        """In a log every row counts in the means, so that they are those of its columns."""
        gpu = cast(Gpu, device.reading)  # which lacks any impossible figure that the driver gave
        seconds = time - self.time
        self.latest, self.time, self.percent, self.label = gpu, time, device.percent, device.label
        if 0 < seconds <= longest:
            self.busy.add(device.percent, seconds)
            self.power.add(gpu.power_watts, seconds)
        elif logged_seconds:
            self.busy.add_extra(device.percent, logged_seconds)
            self.power.add_extra(gpu.power_watts, logged_seconds)
        if gpu.status in FAILED:
            self.outage = self.outage or Outage(DeviceStatus(gpu.status), time, time)
            self.outage.end = time
        self.energy.add(time, gpu.energy_joules)
        if gpu.memory_used_bytes is not None and gpu.memory_used_bytes >= (self.peak_memory_bytes or 0):
            self.peak_memory_bytes = gpu.memory_used_bytes

    def attribute(self, device: Device, ours: Collection[int] | None, unseen: Collection[int]) -> None:
        """Decide from its holders whether the run uses it."""
        if device.holders:
            # In a container the driver's PIDs match no process, so a newcomer is taken for the run's.
            newcomers = (pid for pid in device.holders if pid not in self.first_holders)
            self.used = (
                ours is None
                or any(pid in ours for pid in device.holders)
                or any(pid in unseen for pid in newcomers)
            )
            self.foreign = True
        elif device.reading.processes:
            self.draws = True
        elif device.percent and not self.foreign:
            self.used = True


@dataclass(slots=True)
class TileTotals:
    latest: Tile
    used: bool = False
    states: dict[str, Mean] = field(default_factory=lambda: {state: Mean() for state in TILE_STATES})
    label: str = ""
    percent: float | None = None  # the latest
    busy: Mean = field(default_factory=Mean)


class DeviceTotals:
    """`model` is a Monitor's, which has taken each reading already. With none, it keeps its own."""

    def __init__(self, model: Devices | None = None) -> None:
        self._model = model or Devices()
        self._feeds_model = model is None
        self.interval = 1.0
        self.last_time = 0.0  # of any GPU's reading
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
        self.last_time = time
        if self._feeds_model and reading.gpus:
            self._model.add_gpus(reading.gpus[0].vendor, time, reading, self.interval)
        for gpu in reading.gpus:
            device = self._model.by_id[gpu.id]
            totals = self.gpus.get(gpu.id)
            if totals is None:
                totals = self.gpus[gpu.id] = GpuTotals(gpu, time, time, frozenset(device.holders))
            totals.add(time, device, longest, reading.seconds)
            if not totals.used:
                totals.attribute(device, ours, unseen)

    def holders(self) -> set[int]:
        return {pid for device in self._model.by_id.values() for pid in device.users}

    def gpus_at_work(self) -> list[GpuTotals]:
        """Those that the run used, less any that did next to nothing beside one that worked."""
        used = [gpu for gpu in self.gpus.values() if gpu.used]
        if all(gpu.busy.integral >= STRAY_PERCENT * gpu.busy.seconds for gpu in used):  # as nearly always
            return used
        percents = [gpu.busy.value for gpu in used]
        least = min(STRAY_PERCENT, STRAY_SHARE_OF_BUSIEST * max(known(percents), default=0))
        return [
            gpu
            for gpu, percent in zip(used, percents, strict=True)
            if percent is None or percent >= least or gpu.named or gpu.outage
        ]

    def add_details(self, time: float, reading: GpuDetails, longest: float) -> None:
        seconds = min(longest, time - self._details_time) if self._details_time else 1.0
        self._details_time = time
        for detail in map(plausible_detail, reading.gpus):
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
        if self._feeds_model:
            self._model.add_tiles(Tile.vendor, 0.0, reading)
        for tile in reading.tiles:
            device = self._model.by_id[tile.id]
            totals = self.tiles.get(tile.id) or self.tiles.setdefault(tile.id, TileTotals(tile))
            totals.latest, totals.percent, totals.label = tile, device.percent, device.label
            if ours is None:
                is_ours = bool(device.holders or tile.exec_percent)
            else:
                is_ours = any(pid in ours for pid in device.holders)
            if is_ours:
                totals.used = True
                totals.busy.add(device.percent, reading.seconds)
                for state, mean in totals.states.items():
                    mean.add(getattr(device.reading, f"{state}_percent"), reading.seconds)
