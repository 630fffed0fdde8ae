"""Totals of one node, or of one task that sampled for itself."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perfmon.errors import PerfmonError
from perfmon.model.devices import Devices
from perfmon.reports.figures import known, total
from perfmon.reports.recorded.devices import DeviceTotals, GpuTotals
from perfmon.reports.recorded.meters import Flow, Growth, Holes
from perfmon.reports.recorded.processes import ProcessTotals
from perfmon.samples import AnyReading, Tick
from perfmon.samples.devices import GpuDetails, Gpus, Tiles
from perfmon.samples.host import CoreTimes, Host, HostEnergy
from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import Footprints, MpiSamples, Processes, ProcessTimes
from perfmon.samples.run import TASK_MARK, RunResult
from perfmon.units import duration, parse_ranges

GAP_SECONDS = 15.0  # or three intervals: a longer silence is unknown time, not more of the same
BACKWARDS_SECONDS = 2.0  # ticks that come over a link may be a little out of order
MOST_ZONE_WATTS = 2000.0


class Moment(NamedTuple):
    """A node at one tick: a row of the CSV and a point of the plots."""

    device_percent: float | None
    lowest_device_percent: float | None
    busy_cores: float | None
    memory_bytes: int | None
    read_bytes_per_second: float | None
    written_bytes_per_second: float | None
    received_bytes_per_second: float | None
    sent_bytes_per_second: float | None
    power_watts: float | None


@dataclass
class JobTotals:
    latest: Job
    cpu: Growth = field(default_factory=lambda: Growth(fastest=0))
    peak_memory_bytes: int = 0
    overlaps: bool = False  # with the watched processes


class NodeTotals:
    def __init__(self, name: str, time: float, model: Devices | None = None) -> None:
        self.name, self.host_name = name, name.partition(TASK_MARK)[0]
        self.first_time = self.last_time = time
        self.devices, self.processes = DeviceTotals(model), ProcessTotals()
        self.host: Host | None = None
        self.result: RunResult | None = None
        self.jobs: dict[str, JobTotals] = {}
        self.disk, self.network, self.infiniband = Flow(), Flow(), Flow()
        self.zones: dict[str, tuple[str, Growth]] = {}
        self.host_cpu = Growth()
        self.peak_memory_bytes: int | None = None
        self.busy_tenths: Counter[int] = Counter()  # how many ticks had that many tenths of a core busy
        self.holes = Holes()
        self.longest_silence = GAP_SECONDS  # that is not yet a hole
        self._last_tick = time
        self._cores: CoreTimes | None = None
        self._host_busy = 0.0
        self._job_memory: float | None = None
        self._memory: int | None = None

    def add(self, time: float, reading: AnyReading) -> None:
        if time > self.last_time:
            if time - self.last_time > self.longest_silence:
                self.holes.add(self.last_time, time)
            self.last_time = time
        if add := _ADDERS.get(type(reading)):
            add(self, time, reading)

    def _add_tick(self, time: float, tick: Tick) -> None:
        if self._last_tick - time > BACKWARDS_SECONDS:
            raise PerfmonError(
                f"time runs backwards by {duration(self._last_tick - time)} on {self.name}, so these are "
                "several recordings in one file: give them as separate files, or join them oldest first"
            )
        self._last_tick = time
        self.longest_silence = max(GAP_SECONDS, 3 * tick.interval)
        self.devices.interval = tick.interval

    def _add_gpus(self, time: float, reading: Gpus) -> None:
        unseen = self.processes.table.unseen if self.processes.table else ()
        self.devices.add_gpus(time, reading, self.longest_silence, self._ours(), unseen)

    def _add_details(self, time: float, reading: GpuDetails) -> None:
        self.devices.add_details(time, reading, self.longest_silence)

    def _add_tiles(self, time: float, reading: Tiles) -> None:
        self.devices.add_tiles(reading, self._ours())

    def _add_host(self, time: float, reading: Host) -> None:
        self.host = reading
        self.disk.add(time, reading.disk)
        self.network.add(time, reading.network)
        self.infiniband.add(time, reading.infiniband)

    def _add_energy(self, time: float, reading: HostEnergy) -> None:
        for zone in reading.zones:
            _, growth = self.zones.setdefault(zone.id, (zone.name, Growth(MOST_ZONE_WATTS)))
            growth.add(time, zone.joules, zone.wraps_at_joules)

    def _add_table(self, time: float, reading: Processes) -> None:
        self.processes.add_table(time, reading)
        self.note_holders()
        self._update_memory()

    def note_holders(self) -> None:
        if not self.chosen:
            of_job = {pid for job in self.jobs.values() for pid in job.latest.pids}
            self.processes.add_holders(self.devices.holders(), of_job)

    def _add_times(self, time: float, reading: ProcessTimes) -> None:
        self.processes.add_times(time, reading)

    def _add_footprints(self, time: float, reading: Footprints) -> None:
        self.processes.add_footprints(reading)
        self._update_memory()

    def _add_mpi(self, time: float, reading: MpiSamples) -> None:
        self.processes.add_mpi(reading)

    def _add_result(self, time: float, reading: RunResult) -> None:
        if self.result not in (None, reading):
            raise PerfmonError(f"these are several runs on {self.name}: give one, or try `perfmon compare`")
        self.result = reading

    @property
    def chosen(self) -> bool:
        """The user named the processes, so the rest of the node and of the job is not the run."""
        table = self.processes.table
        return bool(self.result or (table and table.chosen))

    @property
    def lacks_footprints(self) -> bool:
        return self.processes.unshared and (self.chosen or self._job_memory is None)

    def _ours(self) -> Collection[int] | None:
        if self.processes.table is None:  # too early to tell, unless a vendor's log has no host at all
            return () if self.host else None
        return self.processes.watched if self.chosen else None

    def _add_cores(self, time: float, cores: CoreTimes) -> None:
        if self.processes.any_watched:
            return
        before, self._cores = self._cores, cores
        if before and cores.clock > before.clock:
            allowed = parse_ranges(self.host.allowed_cores) if self.host else range(len(cores.idle))
            span = cores.clock - before.clock
            self._host_busy += sum(
                min(span, max(0, span - (now - then)))
                for core, (then, now) in enumerate(zip(before.idle, cores.idle, strict=False))
                if core in allowed and now is not None and then is not None
            )
        self.host_cpu.add(time, self._host_busy / 100)

    def _add_jobs(self, time: float, reading: Jobs) -> None:
        for job in reading.jobs:
            totals = self.jobs.setdefault(job.id, JobTotals(job))
            totals.latest = job
            totals.cpu.add(time, job.cpu_seconds)
            totals.peak_memory_bytes = max(totals.peak_memory_bytes, job.memory_used_bytes or 0)
            totals.overlaps = totals.overlaps or not self.processes.watched.keys().isdisjoint(job.pids)
        self._job_memory = total(job.memory_used_bytes for job in reading.jobs)
        self._update_memory()

    def _update_memory(self) -> None:
        whole_job = self._job_memory is not None and not self.chosen
        self._memory = int(self._job_memory or 0) if whole_job else self.processes.memory_bytes()
        if self._memory is not None and self.processes.table:
            self.peak_memory_bytes = max(self._memory, self.peak_memory_bytes or 0)

    def own_jobs(self) -> list[JobTotals]:
        if self.result:
            return [job for job in self.jobs.values() if job.latest.id == self.result.job]
        return [job for job in self.jobs.values() if job.overlaps or not self.chosen]

    def own_gpus(self) -> list[GpuTotals]:
        """Those that the run used, or that its job was given and no other task of it used."""
        jobs = [job.latest for job in self.own_jobs()]
        given = {name for job in jobs for name in job.gpus or ()}
        gpus = list(self.devices.gpus.values())
        own = self.devices.gpus_at_work() if self.chosen or not given else []
        at_work = {gpu.latest.id for gpu in own}
        for gpu in gpus:
            is_given = gpu.latest.id in given or gpu.latest.pci_address in given
            if is_given and gpu.latest.id not in at_work and (gpu.used or not gpu.foreign):
                own.append(gpu)
        if own or self.chosen or jobs:
            return own
        return [gpu for gpu in gpus if not gpu.draws]

    def counted_zones(self) -> list[tuple[str, Growth]]:
        """Packages and memory. The other zones are parts of these, or hold them."""
        counted: list[tuple[str, Growth]] = []
        for name, growth in self.zones.values():
            package = name.partition("-die-")[0]
            # Some kernels list one package's counter under each of its dies.
            repeats = package != name and any(
                other == package
                and abs((seen.reading or 0) - (growth.reading or 0)) <= (growth.rate or 0) / 10
                for other, seen in counted
            )
            if name.startswith(("package", "dram")) and not repeats:
                counted.append((package, growth))
        return counted

    def moment(self) -> Moment:
        """Call once for each tick."""
        now = self.last_time
        gpus = [gpu for gpu in self.devices.gpus_at_work() if now - gpu.time < self.longest_silence]
        tiles = [tile.percent for tile in self.devices.tiles.values() if tile.used]
        percents = known([gpu.percent for gpu in gpus] + tiles)
        cpu, io = (
            (self.processes.cpu, self.processes.io)
            if self.processes.any_watched
            else (self.host_cpu, self.disk)
        )
        if (busy := cpu.rate_at(now)) is not None:
            self.busy_tenths[round(busy * 10)] += 1
        powers = [gpu.latest.power_watts for gpu in gpus]
        return Moment(
            sum(percents) / len(percents) if percents else None,
            min(percents, default=None),
            busy,
            self._memory,
            io.read.rate_at(now),
            io.written.rate_at(now),
            total((self.network.read.rate_at(now), self.infiniband.read.rate_at(now))),
            total((self.network.written.rate_at(now), self.infiniband.written.rate_at(now))),
            total(powers + [growth.rate_at(now) for _, growth in self.counted_zones()]),
        )


_ADDERS: dict[type, Callable[[NodeTotals, float, Any], None]] = {
    Tick: NodeTotals._add_tick,
    Gpus: NodeTotals._add_gpus,
    GpuDetails: NodeTotals._add_details,
    Tiles: NodeTotals._add_tiles,
    Host: NodeTotals._add_host,
    HostEnergy: NodeTotals._add_energy,
    CoreTimes: NodeTotals._add_cores,
    Processes: NodeTotals._add_table,
    ProcessTimes: NodeTotals._add_times,
    Footprints: NodeTotals._add_footprints,
    MpiSamples: NodeTotals._add_mpi,
    Jobs: NodeTotals._add_jobs,
    RunResult: NodeTotals._add_result,
}
