"""A node's GPUs and tiles, each with its recent history."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import dropwhile
from operator import not_

from perfmon.model.activity import Activity
from perfmon.samples.devices import BRAKES, Gpu, GpuDetail, Gpus, Tile, Tiles
from perfmon.units import MIB, format_ranges

RECENT = 6  # readings kept whole
HISTORY = 200  # intervals on the charts
HELD_BYTES = 400 * MIB  # with no process list, this much memory in use means that someone holds it


class Device:
    def __init__(self, reading: Gpu | Tile, source: str, label: str) -> None:
        self.id = reading.id
        self.source = source
        self.label = label
        self.activity = Activity()
        self.readings: deque[Gpu | Tile] = deque(maxlen=RECENT)
        self.reading = reading
        self.detail: GpuDetail | None = None
        self.detail_source = ""
        self.time = 0.0
        self.fresh_for = 0.0  # how long the latest reading may be believed
        self.trouble: str | None = None  # why it may not
        self.percent: float | None = None  # busy, over the latest reading
        self.braked = 0  # readings left in which a brake on its clocks is still recent
        self.holders: tuple[int, ...] = ()
        self.held = False
        self.held_since = 0.0
        self.seen_working: set[int] = set()  # holders that the driver has credited with work
        self.history: deque[int | None] = deque(maxlen=HISTORY)
        self.power_history: deque[int | None] = deque(maxlen=HISTORY)

    @property
    def measured(self) -> bool:
        return self.percent is not None and self.trouble is None

    def take(self, reading: Gpu | Tile, time: float, seconds: float, percents: Sequence[float]) -> None:
        self.reading = reading
        self.readings.append(reading)
        self.time, self.trouble = time, None
        self.percent = sum(percents) / len(percents) if percents else None
        if percents:
            self.activity.add(time, seconds, percents)

    def percent_before(self, end: float, seconds: float) -> float:
        return 100 * (1 - (self.activity.idle_share(end - seconds, end) or 0))

    def recall(self, intervals: int, interval: float) -> None:
        """Start its chart that long before the first reading, but not before its first work."""
        ends = (self.time - steps * interval for steps in range(intervals, 0, -1))
        self.history.extend(dropwhile(not_, (round(self.percent_before(end, interval)) for end in ends)))

    def hold(self, holders: tuple[int, ...], held: bool, since: float) -> None:
        if held and not (self.held and (not holders or not self.holders or set(holders) & set(self.holders))):
            self.held_since = since
        self.holders, self.held = holders, held
        self.seen_working &= set(holders)


def rdu_of(tile_id: str) -> str:
    return tile_id.rpartition("/")[0].strip("/") or "RDU"


def natural_order(text: str) -> list[str]:
    return [part.zfill(8) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


class Devices:
    def __init__(self) -> None:
        self.by_id: dict[str, Device] = {}
        self.gpus: list[Device] = []
        self.tiles: list[Device] = []
        self.simulated = False
        self._ids: dict[str, list[str]] = {}  # by source

    def add_gpus(self, source: str, time: float, reading: Gpus, interval: float) -> None:
        self._admit(source, reading.gpus)
        for gpu in reading.gpus:
            device = self.by_id[gpu.id]
            first = not device.time
            elapsed = interval if first or time - device.time > 3 * interval else time - device.time
            percents: Sequence[float] = gpu.recent_sm_percent
            seconds = gpu.recent_seconds
            if not percents or not seconds:
                seconds, percents = elapsed, () if gpu.sm_percent is None else (gpu.sm_percent,)
            device.take(gpu, time, seconds, percents)
            if percents and seconds > 2 * elapsed:  # the driver's back history: the figure is only its end
                device.percent = device.percent_before(time, elapsed)
                if first:
                    device.recall(min(HISTORY, int(seconds / max(interval, 0.01))) - 1, interval)
            device.fresh_for = 2 + 2.5 * interval
            if gpu.clock_reasons or device.braked:
                device.braked = max(0, device.braked - 1) if BRAKES.isdisjoint(gpu.clock_reasons) else RECENT
            if gpu.processes is not None:
                holders = tuple([process.pid for process in gpu.processes if not process.graphics])
                if holders != device.holders or device.held != bool(holders):
                    device.hold(holders, bool(holders), time - seconds)
                if len(holders) > 1:
                    device.seen_working.update(p.pid for p in gpu.processes if p.sm_percent)
            elif gpu.status == "ok":
                used = gpu.memory_used_bytes
                device.hold((), used is None or used >= HELD_BYTES, time - seconds)
            if gpu.mig_instances and not device.holders:
                holders = tuple(pid for instance in gpu.mig_instances for pid in instance.pids)
                device.hold(holders, bool(holders), time)

    def add_tiles(self, source: str, time: float, reading: Tiles) -> None:
        self._admit(source, reading.tiles)
        self.simulated |= "simulated" in (reading.platform or "").lower()
        for tile in reading.tiles:
            device = self.by_id[tile.id]
            busy = () if tile.idle_percent is None else (100 - tile.idle_percent,)
            device.take(tile, time, reading.seconds, busy)
            device.fresh_for = 2 + 2.5 * reading.seconds
            holders = (tile.pid,) if tile.pid else ()
            if holders != device.holders:
                device.hold(holders, bool(holders), time - reading.seconds)

    def _admit(self, source: str, readings: Sequence[Gpu | Tile]) -> None:
        ids = [reading.id for reading in readings]
        if ids == self._ids.get(source):
            return
        # A fallback may take over a GPU under another name.
        places = {(r.vendor, r.index) for r in readings if isinstance(r, Gpu)}
        for device in list(self.by_id.values()):
            old = device.reading
            replaced = isinstance(old, Gpu) and (old.vendor, old.index) in places
            if device.source == source or replaced:
                self._ids.pop(device.source, None)
                if device.id not in ids:
                    del self.by_id[device.id]
        self._ids[source] = ids
        for reading in readings:
            device = self.by_id.setdefault(reading.id, Device(reading, source, reading.id.strip("/")))
            device.source, device.reading = source, reading
            self.simulated |= isinstance(reading, Gpu) and "simulated" in (reading.name or "").lower()
        self._arrange()

    def _arrange(self) -> None:
        gpus = [(d.reading, d) for d in self.by_id.values() if isinstance(d.reading, Gpu)]
        gpus.sort(key=lambda pair: (pair[0].vendor != "nvidia", pair[0].index))
        mixed = len({gpu.vendor for gpu, _ in gpus}) > 1
        for gpu, device in gpus:
            device.label = f"{'AMD' if mixed and gpu.vendor == 'amd' else 'GPU'} {gpu.index}"
        self.gpus = [device for _, device in gpus]
        tiles = (device for device in self.by_id.values() if isinstance(device.reading, Tile))
        self.tiles = sorted(tiles, key=lambda device: natural_order(device.id))

    def source_failed(self, source: str, why: str) -> None:
        for device in self.by_id.values():
            if device.source == source:
                device.trouble = f"{source}: {why}"
            if device.detail_source == source:
                device.detail = None

    def advance(self, now: float) -> None:
        for device in self.by_id.values():
            if now - device.time > device.fresh_for and not device.trouble:
                device.trouble = f"{device.source} has gone quiet"
            known = not device.trouble
            percent, reading = device.percent, device.reading
            watts = reading.power_watts if isinstance(reading, Gpu) else None
            device.history.append(round(percent) if known and percent is not None else None)
            device.power_history.append(round(watts) if known and watts is not None else None)


def name_devices(devices: Sequence[Device]) -> str:
    """Such as "GPU 2", "GPUs 0-3" or "4 tiles of XRDU_0/RDU_1"."""
    if len(devices) == 1:
        return devices[0].label
    gpus = [device.reading for device in devices if isinstance(device.reading, Gpu)]
    if len(gpus) == len(devices) and len({gpu.vendor for gpu in gpus}) == 1:
        return f"GPUs {format_ranges(gpu.index for gpu in gpus)}"
    if gpus:
        return f"{len(devices)} devices"
    rdus = {rdu_of(device.id) for device in devices}
    return f"{len(devices)} tiles of {rdus.pop() if len(rdus) == 1 else f'{len(rdus)} RDUs'}"
