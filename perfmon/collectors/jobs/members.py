"""Which processes are a job's own work, and how much CPU time they have had."""

import contextlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import NamedTuple

from perfmon.collectors.processes.busiest import all_pids
from perfmon.collectors.system import procfs

BATCH = "batch"  # the step of a job's script, and of everything where a batch system has no steps
SETTLED_SECONDS = 3.0  # a younger process may still be about to exec
# The start of a command line: the script, `python -m perfmon`, or a helper script inside the package.
_PERFMON = re.compile(rb"(?:[^\0]*python[^\0]*\0(?:-[A-Za-z]+\0)*)?(?:[^\0]*/)?perfmon(?:/cli/\w+\.py)?\0")


def read_variables(pid: int, *prefixes: bytes) -> dict[str, str]:
    """Those whose names start so. Another user's process has none that can be read."""
    entries = procfs.read_bytes(f"/proc/{pid}/environ", 1 << 18).split(b"\0")
    wanted = (entry.decode(errors="replace") for entry in entries if entry.startswith(prefixes))
    return dict(entry.partition("=")[::2] for entry in wanted)


def allowed_cores(pids: Collection[int]) -> set[int]:
    """Those on which any of the processes may run."""
    allowed: set[int] = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            allowed |= os.sched_getaffinity(pid)
    return allowed


class Place(NamedTuple):
    job: str
    step: str


class EnvironmentScan(ABC):
    """Finds jobs' processes where the batch system keeps no cgroups, or a container hides them."""

    def __init__(self) -> None:
        self._places: dict[int, Place | None] = {}

    @abstractmethod
    def _place(self, pid: int) -> Place | None:
        """By the process's environment."""

    def jobs(self, uid: int | None) -> dict[str, dict[int, str]]:
        """By job: each of that user's processes (None is everyone), and its step."""
        known, self._places = self._places, {}
        jobs: dict[str, dict[int, str]] = {}
        young = []
        for pid in sorted(all_pids()):
            if pid in known:
                self._places[pid] = known[pid]
            elif uid in (None, procfs.owner(pid)) and (stat := procfs.stat(pid)):
                # A process that set its own title has no environment left to read.
                self._places[pid] = self._place(pid) or self._places.get(stat.parent)
                if procfs.uptime() - stat.started < SETTLED_SECONDS:
                    young.append(pid)
            else:
                self._places[pid] = None
            if place := self._places[pid]:
                jobs.setdefault(place.job, {})[pid] = place.step
        for pid in young:
            del self._places[pid]
        return jobs


class _Member(NamedTuple):
    parent: int
    is_schedulers: bool
    is_perfmon: bool
    leads_session: bool


class JobMembers:
    """One job's processes on this node, without the batch system's own and without any perfmon."""

    def __init__(self) -> None:
        self.work: tuple[int, ...] = ()
        self.leaders: tuple[int, ...] = ()  # those of `work` that the batch system started itself
        self._monitors: set[int] = set()
        self._members: dict[int, _Member] = {}
        self._settled: set[int] = set()
        self._seconds: dict[int, tuple[int, float]] = {}  # parent and CPU time, when last seen
        self._ended_seconds = 0.0
        self._monitor_ms: dict[int, int] = {}
        self._ended_monitor_ms = 0

    def _is_schedulers(self, name: str, command: bytes, step: str) -> bool:
        """Whether a process is the batch system's own."""
        return False

    def is_steady(self) -> bool:
        """Whether all are still there and too old to exec. It opens no file."""
        try:
            for pid in self._members:
                os.getsid(pid)
        except OSError:
            return False
        return len(self._settled) == len(self._members)

    def update(self, steps: dict[int, str], chosen: Collection[int]) -> None:
        """`chosen` are work even if perfmon started them."""
        if steps.keys() == self._settled == self._members.keys():
            return
        known, self._members = self._members, {}
        self._settled &= steps.keys()
        for pid, step in steps.items():
            if member := known[pid] if pid in self._settled else self._describe(pid, step):
                self._members[pid] = member
        self._monitors = {pid for pid in self._members if self._is_monitor(pid, chosen)}
        work = {pid for pid, member in self._members.items() if not member.is_schedulers} - self._monitors
        # A step that holds only a perfmon and the shells that started it was made for that perfmon.
        launchers = {pid for monitor in self._monitors for pid in self._lineage(monitor)}
        working_steps = {BATCH} | {steps[pid] for pid in work - launchers}
        self.work = tuple(sorted(pid for pid in work if steps[pid] in working_steps))
        self.leaders = tuple(pid for pid in self.work if self._members[pid].parent not in work)

    def _describe(self, pid: int, step: str) -> _Member | None:
        stat = procfs.stat(pid)
        if not stat or not stat.is_user_process:
            return None
        command = procfs.read_bytes(f"/proc/{pid}/cmdline")
        try:
            leads_session = os.getsid(pid) == pid
        except OSError:
            return None
        if procfs.uptime() - stat.started > SETTLED_SECONDS:
            self._settled.add(pid)
        return _Member(
            stat.parent,
            self._is_schedulers(stat.name, command, step),
            pid == os.getpid() or bool(_PERFMON.match(command)),
            leads_session,
        )

    def _lineage(self, pid: int) -> Iterator[int]:
        """The process and its ancestors within the job."""
        for _ in self._members:  # bounded, as reused PIDs could make a circle
            if pid not in self._members:
                return
            yield pid
            pid = self._members[pid].parent

    def _is_monitor(self, pid: int, chosen: Collection[int]) -> bool:
        """A perfmon, or one of its tools. A tool leads a session; the command of `perfmon run` does not."""
        below = None
        for ancestor in self._lineage(pid):
            if ancestor in chosen:
                break
            if self._members[ancestor].is_perfmon:
                return below is None or self._members[below].leads_session
            below = ancestor
        return False

    def monitor_seconds(self) -> float:
        """The CPU time of every perfmon that has been seen in the job."""
        now = {pid: used for pid in self._monitors if (used := procfs.cpu_ms(pid)) is not None}
        self._ended_monitor_ms += sum(used for pid, used in self._monitor_ms.items() if pid not in now)
        self._monitor_ms = now
        return (self._ended_monitor_ms + sum(now.values())) / 1000

    def work_seconds(self) -> float:
        """For lack of a cgroup's count. It misses steps that ended before perfmon began."""
        before = self._seconds
        self._seconds = {
            pid: (self._members[pid].parent, used) for pid in self.work if (used := _cpu_with_reaped(pid))
        }
        for pid in before.keys() - self._seconds.keys():
            heir = pid
            for _ in before:
                if heir in before and heir not in self._seconds:
                    heir = before[heir][0]
            if heir not in self.work:  # or else it has been reaped into that ancestor's count
                self._ended_seconds += before[pid][1]
        return self._ended_seconds + sum(used for _, used in self._seconds.values())


def _cpu_with_reaped(pid: int) -> float:
    fields = procfs.read_bytes(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
    return sum(map(int, fields[11:15])) / procfs.TICKS
