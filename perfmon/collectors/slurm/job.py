"""One Slurm job on this node: what the controller said of it once, and what the node shows now."""

import asyncio
import time
from collections.abc import Collection, Sequence

from perfmon.collectors.base import Failed
from perfmon.collectors.slurm.cgroups import JobCgroup, Memory
from perfmon.collectors.slurm.devices import job_cores, job_gpus
from perfmon.collectors.slurm.members import Members, environment
from perfmon.collectors.system import children, procfs
from perfmon.parsers.slurm import Allocation, Share, parse_allocations
from perfmon.samples.devices import Gpu
from perfmon.samples.job import Job
from perfmon.samples.processes import Footprints

SCONTROL_SECONDS = 30.0
RETRY_SECONDS = (20.0, 300.0)  # only a call that failed is made again, and only so often
ON_ITS_NODES = ("RUNNING", "SUSPENDED", "STOPPED", "CONFIGURING", "SIGNALING", "RESIZING")


def scontrol_command(job_id: str) -> list[str]:
    return ["scontrol", "-d", "show", "job", job_id]


async def ask_controller(job_id: str) -> list[Allocation]:
    """Several for an array, and none for a job that Slurm does not know. Raises Failed."""
    try:
        output = await asyncio.wait_for(children.run(scontrol_command(job_id)), SCONTROL_SECONDS)
    except asyncio.TimeoutError:
        raise Failed(f"scontrol gave no answer in {SCONTROL_SECONDS:g} s") from None
    allocations = parse_allocations(output.stdout)
    if not allocations and "Invalid job id" not in output.stdout + output.stderr:
        raise Failed(f"scontrol: {output.complaint().removeprefix('scontrol: ')}")
    return allocations


class NodeJob:
    def __init__(self, job_id: str, node: str) -> None:
        self.id = job_id
        self.cgroup: JobCgroup | None = None
        self.steps: dict[int, str] = {}  # every process in the job, and its step
        self.members = Members()
        self.allocation: Allocation | None = None
        self.is_over = False  # what is left of it are stray processes
        self.complaint: str | None = None
        self._node = node
        self._answered_at = 0.0
        self._cpu_seconds = 0.0
        self._named_gpus: dict[int, list[str]] = {}

    @property
    def share(self) -> Share | None:
        return self.allocation.share_of(self._node) if self.allocation else None

    async def ask(self) -> None:
        for pause in (0.0, *RETRY_SECONDS):
            await asyncio.sleep(pause)
            try:
                allocations = await ask_controller(self.id)
            except Failed as error:
                self.complaint = str(error)
                continue
            self._answered_at, self.complaint = time.monotonic(), None
            self.allocation = next((found for found in allocations if found.id == self.id), None)
            self.is_over = not self.allocation or self.allocation.state not in ON_ITS_NODES
            return

    def update(self, chosen: Collection[int]) -> None:
        """The cheap part, for every round."""
        if self.cgroup:
            self.steps = self.cgroup.steps()
        else:
            self.steps = {pid: step for pid, step in self.steps.items() if procfs.owner(pid) is not None}
        self.members.update(self.steps, chosen)

    def measure(self, gpus: Sequence[Gpu], footprints: Footprints | None, fenced_elsewhere: bool) -> Job:
        allocation, share, cgroup, pids = self.allocation, self.share, self.cgroup, self.members.work
        memory = cgroup.memory() if cgroup else Memory()
        limits = (memory.limit, share.memory_bytes if share else None)
        elapsed = allocation.elapsed_seconds if allocation else None
        return Job(
            id=self.id,
            array_id=allocation.array_id if allocation else None,
            name=allocation.name if allocation else None,
            user=allocation.user if allocation else None,
            elapsed_seconds=None
            if elapsed is None
            else round(elapsed + time.monotonic() - self._answered_at, 1),
            limit_seconds=allocation.limit_seconds if allocation else None,
            nodes=len(allocation.nodes) or None if allocation else None,
            tasks=allocation.tasks if allocation else None,
            cores_per_task=allocation.cores_per_task if allocation else None,
            cores=(cgroup.cores() if cgroup else None) or (job_cores(share, self.steps) if share else None),
            cpu_seconds=self._count_cpu(),
            memory_used_bytes=_proportional(pids, footprints) if memory.used is None else memory.used,
            memory_cache_bytes=memory.cache,
            memory_limit_bytes=min(filter(None, limits), default=None),
            gpu_count=share.gpu_count if share else None,
            gpus=job_gpus(share, gpus, pids, self._gpu_names(), fenced_elsewhere=fenced_elsewhere),
            pids=pids,
        )

    def _count_cpu(self) -> float:
        total = self.cgroup.cpu_seconds() if self.cgroup else None
        seconds = self.members.work_seconds() if total is None else total - self.members.monitor_seconds()
        self._cpu_seconds = max(self._cpu_seconds, round(seconds, 2))
        return self._cpu_seconds

    def _gpu_names(self) -> set[str]:
        self._named_gpus = {
            pid: self._named_gpus.get(pid) or environment(pid).get("CUDA_VISIBLE_DEVICES", "").split(",")
            for pid in self.members.leaders
        }
        return {name for names in self._named_gpus.values() for name in names}


def _proportional(pids: Collection[int], footprints: Footprints | None) -> int | None:
    """For lack of a memory cgroup. Resident sizes will not do: forked workers share most of their pages."""
    sizes = [
        each.proportional_kib for each in (footprints.processes if footprints else ()) if each.pid in pids
    ]
    return sum(sizes) * 1024 if sizes else None
