"""Totals of one node's watched processes."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from itertools import compress

from perfmon.reports.recorded.meters import Flow, Growth
from perfmon.samples.host import Traffic
from perfmon.samples.processes import Footprints, MpiSamples, Process, Processes, ProcessTimes
from perfmon.units import parse_ranges


@dataclass(slots=True)
class RankTotals:
    first_time: float
    last_time: float
    cpu_seconds: float = 0.0
    samples: int = 0
    in_mpi: int = 0


class ProcessTotals:
    def __init__(self) -> None:
        self.table: Processes | None = None
        self.watched: dict[int, Process] = {}
        self.command: str | None = None
        self._command_standing = 0  # how sure it is that the command is the run's
        self.holders: set[int] = set()  # those that ever held a device
        self.any_watched = False
        self.ran_srun = False
        self.unshared = False  # there were several processes, and never a footprint to add them up by
        self.cores: float | None = None
        self.user_seconds = self.sys_seconds = 0.0
        self.cpu = Growth()
        self.io = Flow()
        self._ranks: dict[int, RankTotals] = {}
        self._ranked: dict[int, tuple[RankTotals, float]] = {}  # by PID, with the CPU time counted so far
        self._born: set[int] = set()  # since the last times, so all of their time is new
        self._read = self._written = self._cpu_ms = 0
        self._times = ProcessTimes((), ())
        self._is_watched: list[bool] | None = None
        self._proportional: dict[int, int] = {}

    def add_table(self, time: float, table: Processes) -> None:
        before, since = self.watched, self.table.uptime if self.table else table.uptime
        watched = {process.pid: process for process in table.processes if process.watched}
        changed = watched.keys() != before.keys()
        read = written = 0
        self._update_ranks()
        ranked = {}
        for pid, now in watched.items():
            then = before.get(pid)
            if then is None or then.started != now.started:
                changed = True
                then = now
                if now.started >= since:
                    then = Process(pid, now.started, now.parent, "", "", "")
                    self._born.add(pid)
            self.user_seconds += now.cpu_user_seconds - then.cpu_user_seconds
            self.sys_seconds += now.cpu_system_seconds - then.cpu_system_seconds
            read += (now.read_bytes or 0) - (then.read_bytes or 0)
            written += (now.written_bytes or 0) - (then.written_bytes or 0)
            if now.rank is not None:
                if now.rank not in self._ranks:
                    began = time - (table.uptime - now.started if pid in self._born else 0)
                    self._ranks[now.rank] = RankTotals(began, time)
                counted = then.cpu_user_seconds + then.cpu_system_seconds
                ranked[pid] = self._ranked.get(pid) or (self._ranks[now.rank], counted)
        self._ranked = ranked
        for gone in _reaped(before, watched):  # its parent takes over its I/O, which was counted already
            read -= gone.read_bytes or 0
            written -= gone.written_bytes or 0
        self._read += max(0, read)
        self._written += max(0, written)
        if any(process.read_bytes is not None for process in watched.values()):
            self.io.add(time, Traffic(self._read, self._written))
        self.table, self.watched = table, watched
        if changed:
            self._is_watched = None
        if watched:
            self._describe(list(watched.values()))

    def add_holders(self, holders: Set[int], of_job: Set[int] = frozenset()) -> None:
        """The first job to hold devices names the run, though a bystander may be older.

        `of_job` are the processes of the batch job that was recorded, which comes before any other.
        """
        holders = self.watched.keys() & holders
        self.holders |= holders
        of_job = self.watched.keys() & of_job
        least_sure_first = (holders, of_job, holders & of_job)
        for standing, pids in enumerate(least_sure_first, 1):
            if pids and standing > self._command_standing:
                job = [process for pid in pids for process in lineage(pid, self.watched)]
                self.command = min(job, key=lambda process: (process.started, process.pid)).command
                self._command_standing = standing

    @property
    def ranks(self) -> dict[int, RankTotals]:
        self._update_ranks()
        return self._ranks

    def _update_ranks(self) -> None:
        """Bring them up to the latest times, which are fresher than the table."""
        for pid, used in zip(self._times.pids, self._times.cpu_ms, strict=False) if self._ranked else ():
            if pid in self._ranked:
                rank, counted = self._ranked[pid]
                rank.cpu_seconds += max(0.0, used / 1000 - counted)
                rank.last_time = max(rank.last_time, self.cpu.time)
                self._ranked[pid] = (rank, used / 1000)

    def _describe(self, processes: list[Process]) -> None:
        self.any_watched = True
        self.unshared |= len(processes) > 1 and not self._proportional
        self.command = self.command or min(processes, key=lambda process: process.started).command
        self.ran_srun = self.ran_srun or "srun" in {process.name for process in processes}
        lists = {process.cores for process in processes if process.cores}
        quotas = {process.quota_cores or 0 for process in processes}
        if cores := len(frozenset().union(*map(parse_ranges, lists))):
            self.cores = min(cores, max(quotas) or cores)

    def add_times(self, time: float, times: ProcessTimes) -> None:
        before = self._times
        if self._is_watched is not None and times.pids == before.pids:  # nearly always, so it is quick
            step = sum(compress(times.cpu_ms, self._is_watched)) - sum(
                compress(before.cpu_ms, self._is_watched)
            )
        else:
            self._is_watched = [pid in self.watched for pid in times.pids]
            known = dict.fromkeys(self._born, 0) | dict(zip(before.pids, before.cpu_ms, strict=False))
            pairs = compress(zip(times.pids, times.cpu_ms, strict=False), self._is_watched)
            step = sum(max(0, used - known.get(pid, used)) for pid, used in pairs)
            self._born.clear()
        self._times = times
        self._cpu_ms += max(0, step)
        self.cpu.add(time, self._cpu_ms / 1000)

    def add_footprints(self, reading: Footprints) -> None:
        self.unshared = False
        self._proportional = {footprint.pid: footprint.proportional_kib for footprint in reading.processes}

    def add_mpi(self, reading: MpiSamples) -> None:
        for samples in reading.ranks:
            if samples.pid in self._ranked:
                rank, _ = self._ranked[samples.pid]
                rank.samples += samples.samples
                rank.in_mpi += samples.in_mpi

    def memory_bytes(self) -> int | None:
        """Shared pages count once. Footprints are taken seldom, so the largest process sets a floor."""
        if not self.watched:
            return None
        shared_out = sum(kib for pid, kib in self._proportional.items() if pid in self.watched) * 1024
        return max(shared_out, max([process.resident_bytes for process in self.watched.values()]))


def lineage(pid: int, processes: Mapping[int, Process]) -> Iterator[Process]:
    """The process and its ancestors, as far as they are listed."""
    for _ in processes:  # bounded, as a damaged table may hold a loop
        if pid not in processes:
            return
        yield processes[pid]
        pid = processes[pid].parent


def _reaped(before: Mapping[int, Process], now: Mapping[int, Process]) -> list[Process]:
    """Those that have ended, and have an ancestor that has not."""
    ended = before.keys() - now.keys()
    return [before[pid] for pid in ended if any(each.parent in now for each in lineage(pid, before))]
