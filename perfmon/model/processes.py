"""The watched processes: who they are, how busy, and which are trainers."""

from collections import deque
from collections.abc import Set
from typing import NamedTuple

from perfmon.model.families import Family, find_families, kinship
from perfmon.model.host import rate
from perfmon.model.trainer import Resident, TimedWrites, Trainer
from perfmon.samples.processes import Footprint, MpiSamples, Probes, Process, Processes, ProcessTimes
from perfmon.samples.progress import StepCounts

MPI_SECONDS = 20.0
CLOCK_SLACK_SECONDS = 0.05  # a process's start is known only to a tick of the kernel's clock


class MpiCount(NamedTuple):
    in_mpi: int
    samples: int

    @property
    def share(self) -> float:
        return self.in_mpi / self.samples


class TimedFootprint(NamedTuple):
    time: float
    memory: Footprint


class ProcessState:
    def __init__(self) -> None:
        self.by_pid: dict[int, Process] = {}
        self.trainers: dict[int, Trainer] = {}
        self.child_launches: dict[int, str] = {}  # by PID: the launch of the trainers that it started
        self.table: Processes | None = None
        self.footprints: dict[int, Footprint] = {}
        self.worker_memory: deque[TimedFootprint] = deque(maxlen=8)
        self._table_time = 0.0
        self._earlier: dict[int, Process] = {}  # the table before
        self._earlier_time = 0.0
        self._times: deque[tuple[float, ProcessTimes]] = deque(maxlen=2)
        self._cpu: dict[int, float] | None = None
        self._holders: Set[int] = frozenset()
        self._grouped_by: object = None  # what the families were last found from
        self._mpi: deque[tuple[float, MpiSamples]] = deque(maxlen=4)

    def born(self, process: Process) -> float:
        """When it started, on the samples' clock."""
        return self._table_time - (self.table.uptime - process.started) if self.table else 0.0

    def sees_any(self, holders: tuple[int, ...]) -> bool:
        """Whether one of a driver's PIDs is a process here."""
        unseen = self.table.unseen if self.table else ()
        return any(pid in self.by_pid and pid not in unseen for pid in holders)

    def candidates(self) -> list[Process]:
        """The processes that may be using a device whose holder cannot be seen."""
        pids = self.table.candidates if self.table else ()
        if pids is None:  # an early recording: take whichever were followed as trainers
            pids = tuple(writes.pid for writes in self._times[-1][1].writes) if self._times else ()
        return [self.by_pid[pid] for pid in pids if pid in self.by_pid]

    def add_table(self, time: float, table: Processes, holders: Set[int]) -> None:
        self._earlier = self.by_pid
        self._earlier_time = self._table_time
        self.table = table
        self._table_time = time
        self.by_pid = {process.pid: process for process in table.processes}
        self._holders = holders
        self._regroup()
        for trainer in self.trainers.values():
            family = trainer.family
            workers = sum(worker.resident_bytes for worker in family.workers)
            trainer.resident.append(Resident(time, family.trainer.resident_bytes, workers))

    def forget_quiet_rows(self) -> None:
        """Of the table before, to save memory: the watched processes that have read nothing since."""
        self._earlier = {
            pid: old
            for pid, old in self._earlier.items()
            if (new := self.by_pid.get(pid)) and (not new.watched or new.read_bytes != old.read_bytes)
        }

    def set_holders(self, holders: Set[int]) -> None:
        if holders != self._holders:
            self._holders = holders
            self._regroup()

    def _regroup(self) -> None:
        unseen = self.table.unseen if self.table else ()
        holders = self._holders - set(unseen)
        grouped_by = (holders, hash(tuple(map(kinship, self.by_pid.values()))))
        if grouped_by == self._grouped_by:
            for trainer in self.trainers.values():
                trainer.family = trainer.family.as_in(self.by_pid)
        else:
            self._grouped_by = grouped_by
            families = find_families(self.by_pid.values(), holders)
            self.trainers = {pid: self._trainer_with(family) for pid, family in families.items()}
        processes = [trainer.family.trainer for trainer in reversed(self.trainers.values())]
        self.child_launches = {process.parent: process.launch for process in processes if process.launch}

    def _trainer_with(self, family: Family) -> Trainer:
        """The one that is known already, unless its PID has been reused."""
        trainer = self.trainers.get(family.trainer.pid)
        if trainer and trainer.family.trainer.started == family.trainer.started:
            known = {worker.pid for worker in trainer.family.workers}
        else:
            trainer = Trainer(family, self.born(family.trainer))
            known = set()
        births = [self.born(worker) for worker in family.workers if worker.pid not in known]
        if births:
            trainer.worker_births.append(min(births))
        if births or len(known) != len(family.workers):
            trainer.resident.clear()  # a trend over other processes means nothing
        trainer.family = family
        return trainer

    def add_times(self, time: float, times: ProcessTimes) -> None:
        self._times.append((time, times))
        self._cpu = None
        for writes in times.writes:
            if trainer := self.trainers.get(writes.pid):
                trainer.writes.append(TimedWrites(time, writes))

    def add_probes(self, time: float, probes: Probes) -> None:
        for probe in probes.trainers:
            if trainer := self.trainers.get(probe.pid):
                trainer.add_probe(time, probes.seconds, probe, self.cpu)

    def add_steps(self, time: float, steps: StepCounts) -> None:
        for pid, trainer in self.trainers.items():
            trainer.progress.add(time, [count for count in steps.counts if count.pid == pid])

    def add_mpi(self, time: float, samples: MpiSamples) -> None:
        self._mpi.append((time, samples))

    @property
    def cpu(self) -> dict[int, float]:
        """Cores that each process used over the last interval."""
        if self._cpu is None:
            self._cpu = self._cores_used()
        return self._cpu

    def _cores_used(self) -> dict[int, float]:
        if len(self._times) < 2:
            return {}
        (then, before), (now, after) = self._times
        milliseconds = 1000 * (now - then)
        if milliseconds <= 0:
            return {}
        old = dict(zip(before.pids, before.cpu_ms, strict=False))
        if self._table_time > then:  # a PID may have been reused
            for pid, process in self.by_pid.items():
                if self.born(process) > then + CLOCK_SLACK_SECONDS:
                    old.pop(pid, None)
        return {
            pid: (used - old[pid]) / milliseconds
            for pid, used in zip(after.pids, after.cpu_ms, strict=False)
            if pid in old and used >= old[pid]
        }

    def cpu_of(self, process: Process) -> float | None:
        """From the fast column or, for a process that is not in it, from the last two tables."""
        if process.pid in self.cpu:
            return self.cpu[process.pid]
        old = self._earlier.get(process.pid)
        if not old or old.started != process.started:
            return None
        used = process.cpu_user_seconds + process.cpu_system_seconds
        used_before = old.cpu_user_seconds + old.cpu_system_seconds
        return rate(used, used_before, self._table_time - self._earlier_time)

    def read_rate(self, pid: int) -> float | None:
        new, old = self.by_pid.get(pid), self._earlier.get(pid)
        if not new or not old:
            return None
        return rate(new.read_bytes, old.read_bytes, self._table_time - self._earlier_time)

    def mpi_counts(self, now: float) -> dict[int, MpiCount]:
        """The recent samples of each rank, by its PID."""
        counts: dict[int, MpiCount] = {}
        for time, profile in self._mpi:
            if time <= now - MPI_SECONDS:
                continue
            for rank in profile.ranks:
                before = counts.get(rank.pid, MpiCount(0, 0))
                counts[rank.pid] = MpiCount(before.in_mpi + rank.in_mpi, before.samples + rank.samples)
        return {pid: count for pid, count in counts.items() if count.samples and pid in self.by_pid}
