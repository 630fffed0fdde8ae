"""A node's accelerators, each with its recent history. Past here, a GPU and a tile are alike."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import dropwhile
from operator import not_

from perfmon.model.activity import Activity
from perfmon.model.health import Health
from perfmon.model.plausible import plausible_detail, plausible_gpus, plausible_tile
from perfmon.model.power import Power
from perfmon.samples.devices import (
    UNLISTED_BYTES,
    DeviceStatus,
    Gpu,
    GpuDetail,
    GpuDetails,
    Gpus,
    Tile,
    Tiles,
)
from perfmon.samples.health import GpuHealth, HealthChecks
from perfmon.units import MIB, format_ranges

RECENT = 6  # readings kept whole
JUST_NOW_SECONDS = 2.5
HISTORY = 200  # intervals on the charts
HELD_BYTES = 400 * MIB  # with no process list, this much memory in use means that someone holds it
WORK_PERCENT = 2  # a sample up to this is noise
RELEASE_SECONDS = 5.0  # the figures of a process that has ended linger no longer
UNLISTED_SECONDS = 10.0  # a device known to be held only by its work is free after this long without
GAP_INTERVALS = 3  # a reading that comes later than this says nothing of the time before its own interval


class Device:
    """One GPU or tile. Its `percent`, `holders` and `label` are the only ones that anything shows."""

    def __init__(self, reading: Gpu | Tile, source: str, label: str) -> None:
        self.id = reading.id
        self.source = source
        self.label = label
        self.activity = Activity()
        self.readings: deque[Gpu | Tile] = deque(maxlen=RECENT)
        self.reading = reading
        self.detail: GpuDetail | None = None
        self.detail_source = ""
        self.health: Health | None = None
        self.first_time = 0.0
        self.time = 0.0
        self.fresh_for = 0.0  # how long the latest reading may be believed
        self.trouble: str | None = None  # why it may not
        self.percent: float | None = None  # busy, over the latest reading
        self.braked = 0  # readings left in which a brake on its clocks is still recent
        self.holders: tuple[int, ...] = ()
        self.held = False
        self.held_since = 0.0
        self.listed_at = 0.0  # when the driver last named a holder
        self.shows_memory = False  # whether a holder's memory has ever shown in its figures
        self.presumed_holder: int | None = None  # a guess, where the driver names no process that is here
        self.power = Power()
        self.spins = False  # it reads busy and does nothing, as in a collective
        self.worked_at = 0.0  # when it last was neither idle nor spinning; at first, when its history begins
        self.seen_working: set[int] = set()  # holders that the driver has credited with work
        self.history: deque[int | None] = deque(maxlen=HISTORY)
        self.power_history: deque[int | None] = deque(maxlen=HISTORY)

    @property
    def measured(self) -> bool:
        return self.percent is not None and self.trouble is None

    @property
    def users(self) -> tuple[int, ...]:
        """The processes to judge it by: its holders, or the one that is presumed in their place."""
        return self.holders if self.presumed_holder is None else (self.presumed_holder,)

    def memory_of(self, pid: int) -> int | None:
        """Bytes that one holder has on it."""
        processes = self.reading.processes or ()
        return next((process.memory_bytes for process in processes if process.pid == pid), None)

    def take(self, reading: Gpu | Tile, time: float, seconds: float, percents: Sequence[float]) -> None:
        """`percents` are busy shares that evenly cover the `seconds` before `time`."""
        self.reading = reading
        self.readings.append(reading)
        self.first_time = self.first_time or time
        self.time = time
        self.trouble = None
        self.percent = reading.busy_percent
        if percents:
            self.activity.add(time, seconds, percents)

    def note_work(self, seconds: float) -> None:
        """Call after each reading, with the seconds that it covers."""
        reading = self.reading
        self.spins = self.power.add(reading, self.percent, self.held)
        if self.percent is None:
            self.worked_at = self.time  # unknown is never a stall
        elif self.spins:
            self.worked_at = self.worked_at or self.time
        else:
            samples = reading.recent_sm_percent or (self.percent,)
            idle = 0
            while idle < len(samples) and samples[-1 - idle] <= WORK_PERCENT:
                idle += 1
            if idle < len(samples) or not self.worked_at:
                self.worked_at = self.time - seconds * idle / len(samples)

    @property
    def still_seconds(self) -> float:
        """For how long its holder has got no work from it."""
        return self.time - max(self.worked_at, self.held_since)

    def percent_before(self, end: float, seconds: float) -> float:
        return 100 * (1 - (self.activity.idle_share(end - seconds, end) or 0))

    def percent_at(self, time: float) -> float | None:
        """How busy it was just then, if its latest reading is recent enough to tell."""
        if not self.measured or time - self.time > JUST_NOW_SECONDS:
            return None
        return self.percent_before(self.time, 1.0)

    def recall(self, intervals: int, interval: float) -> None:
        """Start its chart that long before the first reading, but not before its first work."""
        ends = (self.time - steps * interval for steps in range(intervals, 0, -1))
        percents = (round(self.percent_before(end, interval)) for end in ends)
        self.history.extend(dropwhile(not_, percents))

    def hold(self, holders: tuple[int, ...], held: bool, since: float) -> None:
        if held and not self._stays_with(holders):
            self.held_since = since
        self.holders = holders
        self.held = held
        self.seen_working &= set(holders)

    def _stays_with(self, holders: tuple[int, ...]) -> bool:
        """Whether the job that held it still does, as far as can be told."""
        if not self.held:
            return False
        if not holders or not self.holders:
            return True
        return not set(holders).isdisjoint(self.holders)


def rdu_of(tile_id: str) -> str:
    return tile_id.rpartition("/")[0].strip("/") or "RDU"


def natural_order(text: str) -> list[str]:
    return [part.zfill(8) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def _fresh_for(interval: float) -> float:
    return 2 + 2.5 * interval


class Devices:
    def __init__(self) -> None:
        self.by_id: dict[str, Device] = {}
        self.gpus: list[Device] = []
        self.tiles: list[Device] = []
        self.simulated = False
        self._ids: dict[str, list[str]] = {}  # by source
        self._early_checks: list[tuple[float, GpuHealth]] = []  # that came before their GPU's first reading

    def add_gpus(self, source: str, time: float, reading: Gpus, interval: float) -> None:
        self._admit(source, reading.gpus)
        fresh_for = _fresh_for(interval)
        for gpu in plausible_gpus(reading.gpus):
            device = self.by_id[gpu.id]
            seconds = _take_activity(device, gpu, time, interval)
            device.fresh_for = fresh_for
            if gpu.clock_reasons and gpu.brakes:
                device.braked = RECENT
            elif device.braked:
                device.braked -= 1
            _take_holders(device, gpu, time - seconds)
            device.note_work(seconds)
        while self._early_checks:
            self._add_check(*self._early_checks.pop())

    def add_tiles(self, source: str, time: float, reading: Tiles) -> None:
        self._admit(source, reading.tiles)
        self.simulated |= "simulated" in (reading.platform or "").lower()
        for tile in map(plausible_tile, reading.tiles):
            device = self.by_id[tile.id]
            busy = tile.busy_percent
            device.take(tile, time, reading.seconds, () if busy is None else (busy,))
            device.fresh_for = _fresh_for(reading.seconds)
            if tile.holders != device.holders:
                device.hold(tile.holders, bool(tile.holders), time - reading.seconds)
            device.note_work(reading.seconds)

    def add_details(self, source: str, reading: GpuDetails) -> None:
        for detail in reading.gpus:
            if device := self.by_id.get(detail.id):
                device.detail = plausible_detail(detail)
                device.detail_source = source

    def _admit(self, source: str, readings: Sequence[Gpu | Tile]) -> None:
        ids = [reading.id for reading in readings]
        if ids == self._ids.get(source) or self._is_cut_short(source, ids):
            return
        # A fallback may take over a GPU under another name.
        places = {(reading.vendor, reading.index) for reading in readings if isinstance(reading, Gpu)}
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
            device.source = source
            device.reading = reading
            self.simulated |= isinstance(reading, Gpu) and "simulated" in (reading.name or "").lower()
        self._arrange()

    def _is_cut_short(self, source: str, ids: list[str]) -> bool:
        """A log may stop between two rows. The other devices keep their readings until those are stale."""
        known = self._ids.get(source, [])
        if not ids or known[: len(ids)] != ids:
            return False
        return not any(self.by_id[missing].trouble for missing in known[len(ids) :])

    def _arrange(self) -> None:
        readings = [device.reading for device in self.by_id.values()]
        labels = gpu_labels([reading for reading in readings if isinstance(reading, Gpu)])
        self.gpus = [self.by_id[gpu_id] for gpu_id in labels]
        for device in self.gpus:
            device.label = labels[device.id]
        tiles = (device for device in self.by_id.values() if device.id not in labels)
        self.tiles = sorted(tiles, key=lambda device: natural_order(device.id))

    def add_health(self, time: float, checks: HealthChecks) -> None:
        self._early_checks = [(time, reading) for reading in checks.gpus if reading.id not in self.by_id]
        for reading in checks.gpus:
            self._add_check(time, reading)

    def _add_check(self, time: float, reading: GpuHealth) -> None:
        if device := self.by_id.get(reading.id):
            device.health = device.health or Health(reading)
            device.health.add(time, reading, device.percent_at(time))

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
            if device.trouble:
                device.history.append(None)
                device.power_history.append(None)
            else:
                percent, watts = device.percent, device.reading.power_watts
                device.history.append(None if percent is None else round(percent))
                device.power_history.append(None if watts is None else round(watts))


def _take_activity(device: Device, gpu: Gpu, time: float, interval: float) -> float:
    """Returns the seconds that the reading covers."""
    is_first = not device.time
    elapsed = time - device.time
    if is_first or elapsed > GAP_INTERVALS * interval:
        elapsed = interval
    if not gpu.recent_sm_percent or not gpu.recent_seconds:
        device.take(gpu, time, elapsed, () if gpu.sm_percent is None else (gpu.sm_percent,))
        return elapsed
    device.take(gpu, time, gpu.recent_seconds, gpu.recent_sm_percent)
    if gpu.recent_seconds > 2 * elapsed:  # the driver's back history: the figure is only its end
        device.percent = device.percent_before(time, elapsed)
        if is_first:
            device.recall(min(HISTORY, int(gpu.recent_seconds / max(interval, 0.01))) - 1, interval)
    return gpu.recent_seconds


def _take_holders(device: Device, gpu: Gpu, since: float) -> None:
    holders = gpu.holders
    if holders:
        held = True
        device.listed_at = device.time
    elif gpu.status == DeviceStatus.OK:
        held = _is_held_unlisted(device, gpu)
    elif gpu.processes is not None:
        held = False
    else:
        return
    if holders != device.holders or held != device.held:
        device.hold(holders, held, since)
    if len(holders) > 1:
        device.seen_working.update(process.pid for process in gpu.processes or () if process.sm_percent)


def _is_held_unlisted(device: Device, gpu: Gpu) -> bool:
    """A driver may give no list of processes, or leave out those of other containers."""
    used = gpu.memory_used_bytes
    if gpu.vacant:
        return False
    if gpu.processes is None:
        if used is None or used >= HELD_BYTES:
            device.shows_memory = True
            return True
    elif gpu.processes or device.time - device.listed_at < RELEASE_SECONDS:
        return False
    elif (used or 0) >= UNLISTED_BYTES:
        device.shows_memory = True
        return True
    if device.shows_memory:
        return False
    return gpu.is_used_unlisted or (device.held and device.time - device.worked_at < UNLISTED_SECONDS)


def gpu_labels(gpus: Sequence[Gpu]) -> dict[str, str]:
    """By id, in the order to list them. Each vendor counts from 0, so on a mixed node the label names it."""
    is_mixed = len({gpu.vendor for gpu in gpus}) > 1
    labels = {}
    # NVIDIA's keep the numbers and the name that CUDA_VISIBLE_DEVICES and nvidia-smi give them.
    for gpu in sorted(gpus, key=lambda gpu: (gpu.vendor != "nvidia", gpu.vendor, gpu.index)):
        prefix = gpu.vendor.upper() if is_mixed and gpu.vendor != "nvidia" else "GPU"
        labels[gpu.id] = f"{prefix} {gpu.index}"
    return labels


def name_labels(labels: Sequence[str]) -> str:
    """Several devices by their labels, such as "GPUs 0-3", "AMD GPUs 0,1" or "4 tiles of XRDU_0/RDU_1"."""
    if len(labels) == 1:
        return labels[0]
    numbered = [match for label in labels if (match := re.fullmatch(r"(\S+) (\d+)", label))]
    if not numbered:
        rdus = {rdu_of(label) for label in labels}
        where = rdus.pop() if len(rdus) == 1 else f"{len(rdus)} RDUs"
        return f"{len(labels)} tiles of {where}"
    prefixes = {match[1] for match in numbered}
    if len(numbered) < len(labels) or len(prefixes) > 1:
        return f"{len(labels)} devices"
    kind = "GPUs" if prefixes == {"GPU"} else f"{prefixes.pop()} GPUs"
    return f"{kind} {format_ranges(int(match[2]) for match in numbered)}"


def name_devices(devices: Sequence[Device]) -> str:
    return name_labels([device.label for device in devices])
