"""One job on this node: what its batch system said of it once, and what the node shows now."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from perfmon.collectors.base import Failed
from perfmon.collectors.jobs.cgroup import Cgroup, Memory
from perfmon.collectors.jobs.gpus import certain_gpus
from perfmon.collectors.jobs.members import JobMembers, read_variables
from perfmon.collectors.system import procfs
from perfmon.samples.devices import Gpu
from perfmon.samples.job import Job
from perfmon.samples.processes import Footprints

RETRY_SECONDS = (20.0, 300.0)  # only a call that failed is made again, and only so often


class LocalJob(ABC):
    def __init__(self, granted: Job, members: JobMembers) -> None:
        self.id = granted.id
        self.granted = granted  # what the batch system said: the id alone, until it answers
        self.cgroup: Cgroup | None = None
        self.steps: dict[int, str] = {}  # every process in the job, and its step
        self.members = members
        self.is_over = False  # what is left of it are stray processes
        self.complaint: str | None = None
        self._answered_at = 0.0
        self._cpu_seconds = 0.0
        self._named_gpus: dict[int, list[str]] = {}

    @abstractmethod
    async def _ask_once(self) -> None:
        """Set `granted` and `is_over` from the batch system's answer. Raises Failed."""

    @abstractmethod
    def _cores(self) -> str | None:
        """The job's, for lack of a cpuset."""

    def _gpus(self, visible: Sequence[Gpu], fenced_elsewhere: bool) -> tuple[str, ...] | None:
        count = self.granted.gpu_count
        return certain_gpus(count, visible, self.members.work, self._gpu_names(), fenced_elsewhere)

    async def ask(self) -> None:
        for pause in (0.0, *RETRY_SECONDS):
            await asyncio.sleep(pause)
            try:
                await self._ask_once()
            except Failed as error:
                self.complaint = str(error)
                continue
            self._answered_at, self.complaint = time.monotonic(), None
            return

    def update(self, chosen: Collection[int]) -> None:
        """The cheap part, for every round."""
        if self.cgroup:
            self.steps = self.cgroup.steps()
        else:
            self.steps = {pid: step for pid, step in self.steps.items() if procfs.owner(pid) is not None}
        self.members.update(self.steps, chosen)

    def measure(self, gpus: Sequence[Gpu], footprints: Footprints | None, fenced_elsewhere: bool) -> Job:
        granted, cgroup, pids = self.granted, self.cgroup, self.members.work
        memory = cgroup.memory() if cgroup else Memory()
        cpuset = cgroup.cores() if cgroup else None
        elapsed = granted.elapsed_seconds
        if elapsed is not None:
            elapsed = round(elapsed + time.monotonic() - self._answered_at, 1)
        return replace(
            granted,
            elapsed_seconds=elapsed,
            cores=cpuset or self._cores(),
            cpu_seconds=self._count_cpu(),
            memory_used_bytes=_proportional(pids, footprints) if memory.used is None else memory.used,
            memory_cache_bytes=memory.cache,
            memory_limit_bytes=min(filter(None, (memory.limit, granted.memory_limit_bytes)), default=None),
            gpus=self._gpus(gpus, fenced_elsewhere),
            pids=pids,
        )

    def _count_cpu(self) -> float:
        total = self.cgroup.cpu_seconds() if self.cgroup else None
        seconds = self.members.work_seconds() if total is None else total - self.members.monitor_seconds()
        self._cpu_seconds = max(self._cpu_seconds, round(seconds, 2))
        return self._cpu_seconds

    def _gpu_names(self) -> set[str]:
        self._named_gpus = {
            pid: self._named_gpus.get(pid) or _visible_devices(pid) for pid in self.members.leaders
        }
        return {name for names in self._named_gpus.values() for name in names}


def _visible_devices(pid: int) -> list[str]:
    return read_variables(pid, b"CUDA_").get("CUDA_VISIBLE_DEVICES", "").split(",")


def _proportional(pids: Collection[int], footprints: Footprints | None) -> int | None:
    """For lack of a memory cgroup. Resident sizes will not do: forked workers share most of their pages."""
    sizes = [
        each.proportional_kib for each in (footprints.processes if footprints else ()) if each.pid in pids
    ]
    return sum(sizes) * 1024 if sizes else None
