"""Keeps track of the descendants of a few processes, without looking at any others."""

import os

from perfmon.collectors.system import procfs

DEEP_WALK_SECONDS = 15.0


class Descendants:
    """Asking every thread for its children is dear, so most walks ask main threads only."""

    def __init__(self) -> None:
        self.leaves: set[int] = set()  # processes that seldom have children, such as loader workers
        self._roots: set[int] = set()
        self._found: set[int] = set()
        self._hidden: set[int] = set()  # children that only a deep walk finds
        self._last_pid = self._deep_walk_pid = 0
        self._deep_walk_due = 0.0

    def of(self, roots: set[int], now: float, *, afresh: bool) -> set[int]:
        """The roots too, but never perfmon itself. Unless `afresh`, some may have ended."""
        last_pid = procfs.last_pid()
        deep = roots != self._roots or (now >= self._deep_walk_due and last_pid != self._deep_walk_pid)
        if deep or afresh or last_pid != self._last_pid:  # or else nothing was born anywhere
            self._roots, self._last_pid = roots, last_pid
            if deep:
                self._deep_walk_due, self._deep_walk_pid = now + DEEP_WALK_SECONDS, last_pid
                self._hidden = set()
            self._found = self._walk(deep)
        return self._found

    def _walk(self, deep: bool) -> set[int]:
        found: set[int] = set()
        waiting = [*self._roots, *self._hidden]
        while waiting:
            pid = waiting.pop()
            if pid in found or pid == os.getpid():
                continue
            found.add(pid)
            is_leaf = pid in self.leaves
            plain = [] if is_leaf else procfs.children(pid, all_threads=False)
            hidden = set(procfs.children(pid, all_threads=not is_leaf)).difference(plain) if deep else set()
            self._hidden |= hidden
            waiting += [*plain, *hidden]
        return found


class Orphans:
    """The processes that a subreaper has adopted: the children that it did not have at first."""

    def __init__(self, subreaper: int) -> None:
        self._subreaper = subreaper
        self._own = set(procfs.children(subreaper, all_threads=False))
        self._reaped_at_first = procfs.reaped_seconds(subreaper)

    def pids(self) -> set[int]:
        return set(procfs.children(self._subreaper, all_threads=False)) - self._own

    def all_cpu_seconds(self) -> float:
        """Of every child that the subreaper has waited for since, and of the orphans that are still there."""
        alive = Descendants().of(self.pids(), 0.0, afresh=True)
        own = sum(stat.user_seconds + stat.system_seconds for stat in map(procfs.stat, alive) if stat)
        return own + sum(map(procfs.reaped_seconds, (self._subreaper, *alive))) - self._reaped_at_first
