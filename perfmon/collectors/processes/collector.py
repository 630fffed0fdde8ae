"""Chooses the processes to watch, and reads them. It never walks every process on each tick."""

import os
import pwd
import time
from collections.abc import Iterable, Sequence

from perfmon.collectors.base import Collector, Failed, LatestReadings, Settings
from perfmon.collectors.processes import relatives
from perfmon.collectors.processes.busiest import BusiestProcesses, all_pids
from perfmon.collectors.processes.candidates import Candidates
from perfmon.collectors.processes.descendants import Descendants, Orphans
from perfmon.collectors.processes.holders import (
    held_by_unseen,
    holders_idle_percent,
    idle_percent,
    is_dead,
    is_local_holder,
)
from perfmon.collectors.processes.probe import Prober
from perfmon.collectors.processes.table import ProcessTable
from perfmon.collectors.system import procfs
from perfmon.collectors.system.threads import DaemonThread
from perfmon.model.families import Family, find_families
from perfmon.samples import AnyReading
from perfmon.samples.job import Jobs
from perfmon.samples.processes import Processes, ProcessTimes, Writes

TABLE_SECONDS = 5.0
IDLE_PERCENT_TO_PROBE = 9.0  # just under the mildest loss that is given a cause
PROBE_LINGER_SECONDS = 8.0
# After a real pause the probes go on for longer, so that the next one is seen from its start.
PAUSE_IDLE_PERCENT, PAUSE_LINGER_SECONDS = 35.0, 30.0


def user_id(user: str) -> int | None:
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return int(user) if user.isdecimal() else None


def _watched_user(settings: Settings) -> int | None:
    """None is everyone."""
    if settings.user:
        return user_id(settings.user)
    return None if settings.everyone else os.getuid()


class ProcessCollector(Collector):
    name = "processes"
    stage = 2

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        super().__init__(settings, board)
        self._thread = DaemonThread()
        self._busiest = BusiestProcesses()
        self._table = ProcessTable()
        self._prober = Prober()
        self._search = Candidates()
        self._uid = _watched_user(settings)
        self._candidates: set[int] = set()
        self._dead: set[int] = set()
        self._holders: dict[int, bool] = {}  # whether each is a process of ours
        self._descendants = Descendants()
        self._orphans = Orphans(settings.subreaper) if settings.subreaper else None
        self._watched: set[int] = set()
        self._listed: set[int] = set()
        self._families: dict[int, Family] = {}
        self._trainers_found: set[int] = set()
        self._ranks_found: set[int] = set()
        self._probe_until: dict[int, float] = {}
        self._table_due = 0.0
        self._busy_listed_at = 0.0
        self.notes.running("/proc")

    async def read(self) -> Sequence[AnyReading]:
        return await self._thread.call(self._read)

    def close(self) -> None:
        self._prober.stop()
        self._thread.close()
        self._table_due = 0.0

    def _read(self) -> list[AnyReading]:
        now = time.monotonic()
        settings = self.settings
        idle = holders_idle_percent(self.board)
        holders = {pid: self._is_local(pid) for pid in idle}
        idle |= self._find_candidates(holders, now)
        known = self._watched | {os.getpid()}
        busiest = [] if settings.pids else self._busiest.busiest(self._uid, settings.interval, known)
        self._find_relatives(pid for pid in busiest if pid not in self._listed or now >= self._table_due)
        watched = self._choose(holders, now) | self._job_pids()
        cpu_ms = {
            pid: used for pid in (*sorted(watched), *busiest) if (used := procfs.cpu_ms(pid)) is not None
        }
        watched = watched & cpu_ms.keys()
        readings: list[AnyReading] = []
        newly_busy = now - self._busy_listed_at > TABLE_SECONDS / 2 and not self._listed.issuperset(
            busiest[:3]
        )
        if now >= self._table_due or watched != self._watched or holders != self._holders or newly_busy:
            self._watched, self._holders = watched, holders
            self._table_due = now + TABLE_SECONDS - settings.interval / 2
            self._busy_listed_at = now if busiest else 0.0
            readings.append(self._describe(busiest))
        writes = (Writes(pid, io.sent, io.written) for pid in self._families if (io := procfs.io(pid)))
        cpu_ms = {pid: used for pid, used in cpu_ms.items() if pid in self._listed}
        readings.append(ProcessTimes(tuple(cpu_ms), tuple(cpu_ms.values()), tuple(writes)))
        if probes := self._prober.take(self._worth_probing(idle, now), cpu_ms):
            readings.append(probes)
        return readings

    def _is_local(self, pid: int) -> bool:
        return self._holders.get(pid) or is_local_holder(pid)

    def _find_candidates(self, holders: dict[int, bool], now: float) -> dict[int, float | None]:
        """Look for the users of devices whose holders are not here. Each gets the idlest one's idle share."""
        local = {pid for pid, is_local in holders.items() if is_local}
        devices = held_by_unseen(self.board, local)
        self._candidates = self._search.of(devices, local, now)
        known = [idle for idle in map(idle_percent, devices) if idle is not None]
        return dict.fromkeys(self._candidates, max(known, default=100.0))

    def _find_relatives(self, busy: Iterable[int]) -> None:
        for pid in busy:
            if trainer := relatives.trainer_of(pid):
                self._trainers_found.add(trainer)
            if pid not in self._ranks_found:
                self._ranks_found.update(relatives.ranks_beside(pid))

    def _job_pids(self) -> set[int]:
        """Not roots: their descendants include the Slurm processes that the list leaves out."""
        if self.settings.pids or (self.settings.user and self._uid != os.getuid()):
            return set()
        return {pid for jobs in self.board.all(Jobs) for job in jobs.jobs for pid in job.pids}

    def _choose(self, holders: dict[int, bool], now: float) -> set[int]:
        """The named processes or, by default, the holders and trainers; and their descendants."""
        if self.settings.pids:
            roots = set(self.settings.pids)
            if self._orphans:
                roots |= self._orphans.pids()
        else:
            roots = {pid for pid, is_local in holders.items() if is_local}
            roots |= self._candidates | self._trainers_found | self._ranks_found
            if self.settings.user:
                roots = {pid for pid in roots if procfs.owner(pid) == self._uid}
        return self._descendants.of(roots, now, afresh=now >= self._table_due)

    def _describe(self, busiest: list[int]) -> Processes:
        settings = self.settings
        others = busiest
        if not settings.pids and (settings.user or settings.everyone):
            others = [pid for pid in all_pids() if self._uid is None or procfs.owner(pid) == self._uid]
        local = {pid for pid, is_local in self._holders.items() if is_local}
        wanted = dict.fromkeys(others, False) | dict.fromkeys(self._watched, True)
        processes = self._table.describe(
            wanted, local | self._candidates | self._trainers_found | set(settings.pids)
        )
        if not processes and not procfs.stat(os.getpid()):
            raise Failed("/proc cannot be read")
        self._listed = {process.pid for process in processes}
        self._ranks_found &= self._listed
        self._families = find_families(processes, local | self._candidates)
        self._trainers_found = {pid for pid, family in self._families.items() if family.workers} - local
        self._descendants.leaves = {
            worker.pid
            for family in self._families.values()
            if not family.guessed
            for worker in family.workers
        }
        self.notes.found = f"{len(self._watched)} watched, {len(self._families)} of them trainers"
        unseen = [pid for pid in self._holders if pid not in local or pid in self._watched - self._listed]
        # One that was here and is no longer has ended, whatever the namespace.
        self._dead = {pid for pid in unseen if pid in local or pid in self._dead or is_dead(pid)}
        return Processes(
            uptime=round(procfs.uptime(), 2),
            processes=processes,
            unseen=tuple(unseen),
            chosen=bool(settings.pids or settings.user),
            dead=tuple(sorted(self._dead)),
            candidates=tuple(sorted(self._candidates & self._families.keys())),
        )

    def _worth_probing(self, idle: dict[int, float | None], now: float) -> list[Family]:
        """Trainers whose device has idle time, or that have workers and no device to judge by."""
        self._probe_until = {
            pid: max(self._probe_until.get(pid, 0.0), now + self._probe_seconds(family, idle.get(pid)))
            for pid, family in self._families.items()
        }
        return [family for pid, family in self._families.items() if self._probe_until[pid] > now]

    def _probe_seconds(self, family: Family, idle: float | None) -> float:
        if idle is not None and idle >= PAUSE_IDLE_PERCENT:
            return PAUSE_LINGER_SECONDS
        is_suspect = bool(family.workers) if idle is None else idle >= IDLE_PERCENT_TO_PROBE
        return PROBE_LINGER_SECONDS if is_suspect or self.settings.probe else 0.0
