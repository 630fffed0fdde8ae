"""Chooses the processes to watch, and reads them. It never walks every process on each tick."""

import os
import pwd
import time
from collections.abc import Iterable, Sequence

from perfmon.collectors.base import Board, Collector, Failed, Settings
from perfmon.collectors.processes import relatives
from perfmon.collectors.processes.busiest import Census, all_pids
from perfmon.collectors.processes.descendants import Descendants, Orphans
from perfmon.collectors.processes.holders import holders_idle_percent, is_local_holder
from perfmon.collectors.processes.probe import Prober
from perfmon.collectors.processes.table import ProcessTable
from perfmon.collectors.system import procfs
from perfmon.collectors.system.threads import DaemonThread
from perfmon.model.families import Family, find_families
from perfmon.samples import AnyReading
from perfmon.samples.job import Jobs
from perfmon.samples.processes import Processes, ProcessTimes, Writes

TABLE_SECONDS = 5.0
IDLE_PERCENT_TO_PROBE = 15.0
PROBE_LINGER_SECONDS = 8.0


def user_id(user: str) -> int | None:
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return int(user) if user.isdecimal() else None


class ProcessCollector(Collector):
    name = "processes"
    stage = 2

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board)
        self._thread = DaemonThread()
        self._census, self._table, self._prober = Census(), ProcessTable(), Prober()
        self._uid = user_id(settings.user) if settings.user else None if settings.everyone else os.getuid()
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
        self._table_due = 0.0

    def _read(self) -> list[AnyReading]:
        now = time.monotonic()
        settings = self.settings
        idle = holders_idle_percent(self.board)
        holders = {pid: self._holders.get(pid) or is_local_holder(pid) for pid in idle}
        known = self._watched | {os.getpid()}
        busiest = [] if settings.pids else self._census.busiest(self._uid, settings.interval, known)
        self._follow_leads(pid for pid in busiest if pid not in self._listed or now >= self._table_due)
        watched = self._choose(holders, now) | self._job_pids()
        cpu_ms = {
            pid: used for pid in (*sorted(watched), *busiest) if (used := procfs.cpu_ms(pid)) is not None
        }
        watched = watched & cpu_ms.keys()
        readings: list[AnyReading] = []
        newly_busy = (
            not self._listed.issuperset(busiest[:3]) and now - self._busy_listed_at > TABLE_SECONDS / 2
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

    def _follow_leads(self, busy: Iterable[int]) -> None:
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
            roots = (
                {pid for pid, local in holders.items() if local} | self._trainers_found | self._ranks_found
            )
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
        processes = self._table.describe(wanted, local | self._trainers_found | set(settings.pids))
        if not processes and not procfs.stat(os.getpid()):
            raise Failed("/proc cannot be read")
        self._listed = {process.pid for process in processes}
        self._ranks_found &= self._listed
        self._families = find_families(processes, local)
        self._trainers_found = {pid for pid, family in self._families.items() if family.workers} - local
        self._descendants.leaves = {
            worker.pid
            for family in self._families.values()
            if not family.guessed
            for worker in family.workers
        }
        self.notes.found = f"{len(self._watched)} watched, {len(self._families)} of them trainers"
        unseen = [pid for pid in self._holders if pid not in local or pid in self._watched - self._listed]
        return Processes(
            round(procfs.uptime(), 2), processes, tuple(unseen), bool(settings.pids or settings.user)
        )

    def _worth_probing(self, idle: dict[int, float | None], now: float) -> list[Family]:
        """Trainers whose device has idle time, or that have workers and no device to judge by."""
        until = {}
        for pid, family in self._families.items():
            percent = idle.get(pid)
            suspect = bool(family.workers) if percent is None else percent >= IDLE_PERCENT_TO_PROBE
            suspect = suspect or self.settings.probe
            until[pid] = now + PROBE_LINGER_SECONDS if suspect else self._probe_until.get(pid, 0.0)
        self._probe_until = until
        return [family for pid, family in self._families.items() if until[pid] > now]
