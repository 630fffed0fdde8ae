"""Finds a user's busiest processes at a cost that does not grow with the number of processes."""

import time
from collections.abc import Iterator
from itertools import islice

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


class Census:
    """Visits a slice of all processes each round, and keeps an eye on the new and the busy ones."""

    def __init__(self) -> None:
        self._seen: dict[int, int] = {}  # CPU milliseconds at the last visit
        self._to_visit: Iterator[int] = iter(())
        self._listed_at = 0.0
        self._last_pid = 0
        self._rounds = 0
        self._suspects: dict[int, tuple[float, int, float]] = {}  # time, CPU and share at the last look
        self._busy_at: dict[int, float] = {}

    def busiest(self, uid: int | None, interval: float, skip: set[int]) -> list[int]:
        """The PIDs, busiest first, of `uid` or of everyone."""
        now = time.monotonic()
        self._rounds += 1
        self._follow_suspects(now)
        for pid in self._next_visits(now, interval):
            if pid in skip or pid in self._suspects or (used := procfs.cpu_ms(pid)) is None:
                continue
            before, self._seen[pid] = self._seen.get(pid), used
            changed = used != before and (before is not None or self._rounds > 1)
            if changed and (uid is None or procfs.owner(pid) == uid) and _is_listable(pid):
                share = (used - (before or 0)) / 1000 / interval if self._rounds == 2 else 0.0
                self._suspects[pid], self._busy_at[pid] = (now, used, share), now - FORGET_SECONDS + interval
        ranked = sorted(self._suspects, key=lambda pid: -self._suspects[pid][2])
        return [pid for pid in ranked if pid not in skip and self._suspects[pid][2] > 0][:BUSIEST]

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
                self._suspects[pid] = (now, used, smooth)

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
