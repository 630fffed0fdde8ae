"""Everything that is known about one node, folded from its samples."""

import copy
from collections import deque
from functools import lru_cache

from perfmon.model.devices import Device, Devices
from perfmon.model.host import HostState, rate
from perfmon.model.node_stacks import NodeStacks
from perfmon.model.pairing import pair
from perfmon.model.processes import ProcessState, TimedFootprint
from perfmon.model.rank_stacks import Stand
from perfmon.model.snapshot import CollectorView
from perfmon.model.trainer import Trainer
from perfmon.samples import LINK_SOURCE, NO_ANSWER_YET, AnyReading, Sample, Sources, Status, Tick
from perfmon.samples.devices import GpuDetails, Gpus, Tiles
from perfmon.samples.health import HealthChecks
from perfmon.samples.host import CoreTimes, Host
from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import (
    Footprints,
    MpiSamples,
    Probes,
    Process,
    Processes,
    ProcessTimes,
    WorkerMemory,
)
from perfmon.samples.progress import StepCounts
from perfmon.samples.stacks import Profiles, StackDumps
from perfmon.samples.topology import Topology

HOLDER_SECONDS = 5.0


@lru_cache(maxsize=64)
def _working(name: str) -> CollectorView:
    return CollectorView(name=name, status=Status.OK)


class NodeState:
    def __init__(self, name: str) -> None:
        self.name = name
        self.now = 0.0  # of its latest tick
        self.interval = 1.0
        self.devices = Devices()
        self.host = HostState()
        self.processes = ProcessState()
        self.stacks = NodeStacks()
        self.topology: Topology | None = None
        self.collectors: dict[str, CollectorView] = {}
        self.sources = Sources()
        self._sources_are_known = False
        self.jobs: deque[tuple[float, Jobs]] = deque(maxlen=2)
        self._jobs_source: str | None = None
        self.wanted_job: str | None = None
        self._job_pids: tuple[Job | None, frozenset[int]] = (None, frozenset())

    def add(self, sample: Sample) -> None:
        reading, time = sample.reading, sample.time
        if isinstance(reading, Tick):
            self.now, self.interval = time, reading.interval
            self._presume_holders()
            self.processes.set_holders(self._holders())
            self.devices.advance(time)
            return
        if isinstance(reading, Sources):
            self.sources = reading
            self._sources_are_known = True
            return
        if reading is None:
            self._add_status(sample)
            return
        self.collectors[sample.source] = _working(sample.source)
        self._add_to_devices(sample.source, time, reading)
        self._add_to_host(sample.source, time, reading)
        self._add_to_processes(time, reading)

    def _add_to_devices(self, source: str, time: float, reading: AnyReading) -> None:
        match reading:
            case Gpus():
                self.devices.add_gpus(source, time, reading, self.interval)
            case Tiles():
                self.devices.add_tiles(source, time, reading)
            case HealthChecks():
                self.devices.add_health(time, reading)
            case GpuDetails():
                self.devices.add_details(source, reading)

    def _add_to_host(self, source: str, time: float, reading: AnyReading) -> None:
        match reading:
            case CoreTimes():
                self.host.add_cores(reading)
            case Host():
                self.host.totals.append((time, reading))
            case Jobs():
                self.jobs.append((time, reading))
                self._jobs_source = source
            case Topology():
                self.topology = reading

    def _add_to_processes(self, time: float, reading: AnyReading) -> None:
        match reading:
            case ProcessTimes():
                self.processes.add_times(time, reading)
            case Probes():
                self.processes.add_probes(time, reading)
            case Processes():
                self.processes.add_table(time, reading, self._holders())
            case Footprints():
                self.processes.footprints = {footprint.pid: footprint for footprint in reading.processes}
            case WorkerMemory():
                self.processes.worker_memory.append(TimedFootprint(time, reading.worker))
            case StepCounts():
                self.processes.add_steps(time, reading)
            case Profiles() | StackDumps():
                self.stacks.add(time, reading, self.processes.trainers)
            case MpiSamples():
                self.processes.add_mpi(time, reading)

    def _add_status(self, sample: Sample) -> None:
        source = sample.source
        self.collectors[source] = CollectorView(name=source, status=sample.status, message=sample.message)
        if sample.status == Status.OK:
            return
        self.devices.source_failed(source, sample.message or sample.status)
        if source == "host":
            self.host.forget()
        elif source == "processes":
            self.processes = ProcessState()
        elif source == self._jobs_source and sample.status == Status.ABSENT:
            self.jobs.clear()

    def _holders(self) -> set[int]:
        return {pid for device in self.devices.by_id.values() for pid in device.users}

    def _presume_holders(self) -> None:
        devices = self.devices.gpus + self.devices.tiles
        candidates = self.processes.candidates()
        presumed = self._pair(devices, candidates) if candidates else {}
        for device in devices:
            device.presumed_holder = presumed.get(device.id)

    def _pair(self, devices: list[Device], candidates: list[Process]) -> dict[str, int]:
        named = {pid for device in devices for pid in device.holders}
        unnamed = [process for process in candidates if process.pid not in named]
        if not unnamed:
            return {}
        unseen = [device for device in devices if device.held and not self.processes.sees_any(device.holders)]
        return pair(unseen, unnamed)

    def as_seen_by(self, job: Job | None) -> "NodeState":
        """The node as if that were its only job. It shares the readings, and is good until the next."""
        view = copy.copy(self)
        view.jobs = self.jobs.copy() if job else deque()
        if job:
            view.jobs[-1] = (self.jobs[-1][0], Jobs((job,)))
        return view

    def silent_sources(self) -> list[str]:
        """The sources of accelerators that are still being waited for. A driver may take seconds to wake."""
        answered = {name for name, source in self.collectors.items() if source.message != NO_ANSWER_YET}
        if answered.isdisjoint(self.sources.accelerators) and not self._sources_are_known:
            return []  # a file that holds no news of any
        return [name for name in self.sources.accelerators if name not in answered]

    def is_stale(self, now: float) -> bool:
        return now - self.now > 2 + 3 * self.interval

    @property
    def link_trouble(self) -> str | None:
        link = self.collectors.get(LINK_SOURCE)
        return link.message if link else None

    @property
    def job(self) -> Job | None:
        jobs = self.jobs[-1][1].jobs if self.jobs else ()
        for job in jobs:
            if job.id == self.wanted_job:
                return job
        return jobs[0] if jobs else None

    @property
    def job_cores(self) -> str | None:
        return self.job.cores if self.job else None

    def busy_cores(self) -> float | None:
        """Of the allowed ones."""
        return self.host.busy_cores(self.host.allowed(self.job_cores))

    def job_busy_cores(self) -> float | None:
        job = self.job
        if not job:
            return None
        if any(pid in self.processes.cpu for pid in job.pids):
            return sum(cores for pid, cores in self.processes.cpu.items() if self.is_our_process(pid))
        (then, earlier), now = self.jobs[0], self.jobs[-1][0]
        before = next((old.cpu_seconds for old in earlier.jobs if old.id == job.id), None)
        return rate(job.cpu_seconds, before, now - then)

    def our_watched_cores(self) -> float:
        """What those of our processes that are watched used over the last interval."""
        ours = [pid for pid, process in self.processes.by_pid.items() if process.watched]
        if self.job:
            ours = list(filter(self.is_our_process, ours))
        cpu = self.processes.cpu
        return sum([cpu[pid] for pid in ours if pid in cpu])

    def is_our_process(self, pid: int) -> bool:
        """Whether it belongs to the job, or to what the user named. With neither, all are ours."""
        table, job = self.processes.table, self.job
        process = self.processes.by_pid.get(pid)
        if table and table.chosen:
            return bool(process and process.watched)
        if not job:
            return True
        if self._job_pids[0] is not job:
            self._job_pids = (job, frozenset(job.pids))
        # A process born since the job's list was read is known by its parent.
        return pid in self._job_pids[1] or bool(process and process.parent in self._job_pids[1])

    def steps_per_second(self) -> float | None:
        """Of the slowest of our trainers, and never a bystander's."""
        rates = {
            pid: rate
            for pid, trainer in self.processes.trainers.items()
            if (rate := trainer.progress.steps_per_second(self.now)) is not None
            if self.is_our_process(pid)
        }
        holding = self.holding_trainers() if rates else set()
        return min((rate for pid, rate in rates.items() if pid in holding or not holding), default=None)

    def holding_trainers(self) -> set[int]:
        """The PIDs of our trainers that hold a device. While there are any, the others are bystanders."""
        return {pid for pid in self.processes.trainers.keys() & self._holders() if self.is_our_process(pid)}

    def our_stands(self) -> list[Stand]:
        return [stand for pid, stand in self.stacks.stands(self.now).items() if self.is_our_process(pid)]

    def is_allocated(self, device: Device) -> bool:
        given = self.job.gpus if self.job else None
        if not given:
            return False
        return device.id in given or device.reading.pci_address in given

    def is_ours(self, device: Device) -> bool:
        table = self.processes.table
        chosen = bool(table and table.chosen)
        if not chosen and not self.jobs:
            return True
        if any(self.is_our_process(pid) for pid in device.users):
            return True
        if not chosen and not self.job:
            return True
        if chosen and device.holders:
            return False
        has_strangers = any(pid in self.processes.by_pid for pid in device.holders)
        return self.is_allocated(device) and not has_strangers

    def awaits_holder(self, device: Device) -> bool:
        """Whether the driver names a holder that the table of processes has yet to speak of."""
        table = self.processes.table
        if not table or table.chosen or self.now - device.first_time > HOLDER_SECONDS:
            return False
        return any(pid not in self.processes.by_pid and pid not in table.unseen for pid in device.holders)

    def trainer_of(self, device: Device) -> Trainer | None:
        """Of several holders, the one most likely to be doing the work."""
        known, users = self.processes.trainers, device.users
        if len(users) == 1:
            return known.get(users[0])
        trainers = [known[pid] for pid in users if pid in known]
        if len(trainers) < 2:
            return trainers[0] if trainers else None
        return max(
            trainers,
            key=lambda trainer: (
                self.is_our_process(trainer.pid),
                trainer.pid in device.seen_working,
                bool(trainer.family.workers),
                device.memory_of(trainer.pid) or 0,
            ),
        )
