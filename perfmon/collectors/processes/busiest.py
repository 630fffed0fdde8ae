"""Finds a user's busiest processes at a cost that does not grow with the number of processes."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from perfmon.collectors.system import procfs

BUSIEST = 12
VISITS_PER_SECOND = 100
FIRST_PASS_LIMIT = 4000
NEW_PID_LIMIT = 100
LEAST_CYCLE_SECONDS = 2.0
BUSY_SHARE = 0.005
FORGET_SECONDS = 15.0


def all_pids() -> list[int]:
    return [int(name) for name in procfs.list_folder("/proc") if name.isdecimal()]


def _is_listable(pid: int) -> bool:
    """Kernel threads have clocks too. One that passed for a busy newcomer would force table after table."""
    return bool((stat := procfs.stat(pid)) and stat.is_user_process)


class _Suspect(NamedTuple):
    """A process that was seen to use CPU time, as it last stood."""

    time: float
    cpu_ms: int
    cores: float


class BusiestProcesses:
    """Visits a slice of all processes each round, and keeps an eye on the new and the busy ones."""

    def __init__(self) -> None:
        self._seen: dict[int, int] = {}  # CPU milliseconds at the last visit
        self._to_visit: Iterator[int] = iter(())
        self._listed_at = 0.0
        self._last_pid = 0
        self._rounds = 0
        self._suspects: dict[int, _Suspect] = {}
        self._busy_at: dict[int, float] = {}

    def busiest(self, uid: int | None, interval: float, skip: set[int]) -> list[int]:
        """The PIDs, busiest first, of `uid` or of everyone."""
        now = time.monotonic()
        self._rounds += 1
        self._follow_suspects(now)
        for pid in self._next_visits(now, interval):
            if pid not in skip and pid not in self._suspects:
                self._visit(pid, uid, now, interval)
        ranked = sorted(self._suspects, key=lambda pid: -self._suspects[pid].cores)
        return [pid for pid in ranked if pid not in skip and self._suspects[pid].cores > 0][:BUSIEST]

    def _visit(self, pid: int, uid: int | None, now: float, interval: float) -> None:
        used = procfs.cpu_ms(pid)
        if used is None:
            return
        before = self._seen.get(pid)
        self._seen[pid] = used
        if used == before or self._rounds == 1:
            return
        if (uid is not None and procfs.owner(pid) != uid) or not _is_listable(pid):
            return
        # Only the first two passes are exactly an interval apart.
        cores = (used - (before or 0)) / 1000 / interval if self._rounds == 2 else 0.0
        self._suspects[pid] = _Suspect(now, used, cores)
        self._busy_at[pid] = now - FORGET_SECONDS + interval  # it has one more round to prove busy

    def _follow_suspects(self, now: float) -> None:
        for pid, (then, before, share) in list(self._suspects.items()):
            used = procfs.cpu_ms(pid)
            latest = 0.0 if used is None else (used - before) / 1000 / max(now - then, 0.001)
            if latest >= BUSY_SHARE:
                self._busy_at[pid] = now
            if used is None or now - self._busy_at[pid] > FORGET_SECONDS:
                del self._suspects[pid], self._busy_at[pid]
                self._seen[pid] = used or 0
            else:
                smooth = (share + latest) / 2 if share or latest >= BUSY_SHARE else 0.0
                self._suspects[pid] = _Suspect(now, used, smooth)

    def _next_visits(self, now: float, interval: float) -> list[int]:
        newest, previous = procfs.last_pid(), self._last_pid
        self._last_pid = newest
        if self._rounds <= 2:  # two quick passes over the newest, so that the first figures are right
            return all_pids()[-FIRST_PASS_LIMIT:]
        visits = list(islice(self._to_visit, max(1, round(VISITS_PER_SECOND * interval))))
        if not visits and now - self._listed_at >= LEAST_CYCLE_SECONDS:
            pids = all_pids()
            self._seen = {pid: self._seen[pid] for pid in pids if pid in self._seen}
            self._to_visit, self._listed_at = reversed(pids), now
        return [*range(max(previous, newest - NEW_PID_LIMIT) + 1, newest + 1), *visits]
