"""The watched processes: who they are, how busy, and which are trainers."""

from collections import deque
from collections.abc import Set

from perfmon.model.families import find_families
from perfmon.model.host import rate
from perfmon.model.trainer import Trainer
from perfmon.samples.processes import Footprint, MpiSamples, Probes, Process, Processes, ProcessTimes

MPI_SECONDS = 20.0


class ProcessState:
    def __init__(self) -> None:
        self.by_pid: dict[int, Process] = {}
        self.trainers: dict[int, Trainer] = {}
        self.table: Processes | None = None
        self.footprints: dict[int, Footprint] = {}
        self.worker_memory: deque[tuple[float, Footprint]] = deque(maxlen=8)
        self._table_time = 0.0
        self._earlier: tuple[float, dict[int, Process]] = (0.0, {})
        self._times: deque[tuple[float, ProcessTimes]] = deque(maxlen=2)
        self._cpu: dict[int, float] | None = None
        self._holders: Set[int] = frozenset()
        self._mpi: deque[tuple[float, MpiSamples]] = deque(maxlen=4)

    def born(self, process: Process) -> float:
        """When it started, on the samples' clock."""
        return self._table_time - (self.table.uptime - process.started) if self.table else 0.0

    def add_table(self, time: float, table: Processes, holders: Set[int]) -> None:
        self._earlier = (self._table_time, self.by_pid)
        self.table, self._table_time = table, time
        self.by_pid = {process.pid: process for process in table.processes}
        self._holders = holders
        self._regroup()
        for trainer in self.trainers.values():
            family = trainer.family
            workers = sum(worker.resident_bytes for worker in family.workers)
            trainer.resident.append((time, family.trainer.resident_bytes, workers))

    def set_holders(self, holders: Set[int]) -> None:
        if holders != self._holders:
            self._holders = holders
            self._regroup()

    def _regroup(self) -> None:
        unseen = self.table.unseen if self.table else ()
        before, self.trainers = self.trainers, {}
        for pid, family in find_families(self.by_pid.values(), self._holders - set(unseen)).items():
            trainer = before.get(pid)
            if trainer and trainer.family.trainer.started == family.trainer.started:
                known = {worker.pid for worker in trainer.family.workers}
            else:
                trainer, known = Trainer(family, self.born(family.trainer)), set()
            if new := [self.born(worker) for worker in family.workers if worker.pid not in known]:
                trainer.worker_births.append(min(new))
            if new or len(known) != len(family.workers):
                trainer.resident.clear()  # a trend over other processes means nothing
            trainer.family = family
            self.trainers[pid] = trainer

    def add_times(self, time: float, times: ProcessTimes) -> None:
        self._times.append((time, times))
        self._cpu = None
        for writes in times.writes:
            if trainer := self.trainers.get(writes.pid):
                trainer.writes.append((time, writes))

    def add_probes(self, time: float, probes: Probes) -> None:
        for probe in probes.trainers:
            if trainer := self.trainers.get(probe.pid):
                trainer.add_probe(time, probes.seconds, probe, self.cpu)

    def add_mpi(self, time: float, samples: MpiSamples) -> None:
        self._mpi.append((time, samples))

    @property
    def cpu(self) -> dict[int, float]:
        """Cores that each process used over the last interval."""
        if self._cpu is None:
            self._cpu = {}
            if len(self._times) == 2:
                (then, before), (now, after) = self._times
                old, milliseconds = dict(zip(before.pids, before.cpu_ms, strict=False)), 1000 * (now - then)
                if milliseconds > 0:
                    self._cpu = {
                        pid: (used - old[pid]) / milliseconds
                        for pid, used in zip(after.pids, after.cpu_ms, strict=False)
                        if pid in old and used >= old[pid] and not self._is_reused(pid, then)
                    }
        return self._cpu

    def _is_reused(self, pid: int, since: float) -> bool:
        return self._table_time > since and pid in self.by_pid and self.born(self.by_pid[pid]) > since + 0.05

    def cpu_of(self, process: Process) -> float | None:
        """From the fast column or, for a process that is not in it, from the last two tables."""
        if process.pid in self.cpu:
            return self.cpu[process.pid]
        then, earlier = self._earlier
        old = earlier.get(process.pid)
        if not old or old.started != process.started:
            return None
        used = process.cpu_user_seconds + process.cpu_system_seconds
        return rate(used, old.cpu_user_seconds + old.cpu_system_seconds, self._table_time - then)

    def read_rate(self, pid: int) -> float | None:
        then, earlier = self._earlier
        new, old = self.by_pid.get(pid), earlier.get(pid)
        return rate(new.read_bytes, old.read_bytes, self._table_time - then) if new and old else None

    def mpi_counts(self, now: float) -> dict[int, tuple[int, int]]:
        """By rank's PID: recent samples in MPI libraries, and all its samples."""
        counts: dict[int, tuple[int, int]] = {}
        for time, profile in self._mpi:
            for rank in profile.ranks if time > now - MPI_SECONDS else ():
                inside, total = counts.get(rank.pid, (0, 0))
                counts[rank.pid] = (inside + rank.in_mpi, total + rank.samples)
        return {pid: pair for pid, pair in counts.items() if pair[1] and pid in self.by_pid}
