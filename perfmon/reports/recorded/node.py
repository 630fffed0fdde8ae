"""Totals of one node, or of one task that sampled for itself."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from perfmon.errors import PerfmonError
from perfmon.model.devices import Devices
from perfmon.reports.figures import known, total
from perfmon.reports.recorded.devices import DeviceTotals, GpuTotals
from perfmon.reports.recorded.meters import Flow, Growth
from perfmon.reports.recorded.processes import ProcessTotals
from perfmon.samples import AnyReading, Tick
from perfmon.samples.devices import GpuDetails, Gpus, Tiles
from perfmon.samples.host import CoreTimes, Host, HostEnergy
from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import Footprints, MpiSamples, Processes, ProcessTimes
from perfmon.samples.run import TASK_MARK, RunResult
from perfmon.units import parse_ranges

GAP_SECONDS = 15.0  # or three intervals: a longer silence is unknown time, not more of the same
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
        self._longest = GAP_SECONDS
        self._cores: CoreTimes | None = None
        self._host_busy = 0.0
        self._job_memory: float | None = None
        self._memory: int | None = None

    def add(self, time: float, reading: AnyReading) -> None:
        self.last_time = max(time, self.last_time)
        processes = self.processes
        match reading:
            case Tick():
                self._longest = max(GAP_SECONDS, 3 * reading.interval)
                self.devices.interval = reading.interval
            case Gpus():
                unseen = processes.table.unseen if processes.table else ()
                self.devices.add_gpus(time, reading, self._longest, self._ours(), unseen)
            case ProcessTimes():
                processes.add_times(time, reading)
            case CoreTimes() if not processes.any_watched:
                self._add_cores(time, reading)
            case Host():
                self.host = reading
                self.disk.add(time, reading.disk)
                self.network.add(time, reading.network)
                self.infiniband.add(time, reading.infiniband)
            case Processes():
                processes.add_table(time, reading)
                self._update_memory()
            case Footprints():
                processes.add_footprints(reading)
                self._update_memory()
            case GpuDetails():
                self.devices.add_details(time, reading, self._longest)
            case Tiles():
                self.devices.add_tiles(reading, self._ours())
            case HostEnergy():
                for zone in reading.zones:
                    _, growth = self.zones.setdefault(zone.id, (zone.name, Growth(MOST_ZONE_WATTS)))
                    growth.add(time, zone.joules, zone.wraps_at_joules)
            case Jobs():
                self._add_jobs(time, reading)
            case MpiSamples():
                processes.add_mpi(reading)
            case RunResult():
                if self.result not in (None, reading):
                    raise PerfmonError(
                        f"these are several runs on {self.name}: give one, or try `perfmon compare`"
                    )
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
        own = [
            gpu
            for gpu in gpus
            if (gpu.used and (self.chosen or not given))
            or ({gpu.latest.id, gpu.latest.pci_address} & given and (gpu.used or not gpu.foreign))
        ]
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
        gpus = [gpu for gpu in self.devices.gpus.values() if gpu.used and now - gpu.time < self._longest]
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
