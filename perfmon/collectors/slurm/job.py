"""One Slurm job on this node: what the controller said of it once, and what the node shows now."""

import asyncio
from collections.abc import Sequence

from perfmon.collectors.base import Failed
from perfmon.collectors.jobs.job import LocalJob
from perfmon.collectors.slurm.devices import job_cores, job_gpus
from perfmon.collectors.slurm.members import Members
from perfmon.collectors.system import children
from perfmon.parsers.slurm import Allocation, Share, parse_allocations
from perfmon.samples.devices import Gpu
from perfmon.samples.job import Job

SCONTROL_SECONDS = 30.0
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


class NodeJob(LocalJob):
    def __init__(self, job_id: str, node: str) -> None:
        super().__init__(Job(job_id), Members())
        self.allocation: Allocation | None = None
        self._node = node

    @property
    def share(self) -> Share | None:
        return self.allocation.share_of(self._node) if self.allocation else None

    async def _ask_once(self) -> None:
        allocation = next((found for found in await ask_controller(self.id) if found.id == self.id), None)
        self.allocation = allocation
        self.is_over = not allocation or allocation.state not in ON_ITS_NODES
        if not allocation:
            return
        share = self.share
        self.granted = Job(
            id=self.id,
            array_id=allocation.array_id,
            name=allocation.name,
            user=allocation.user,
            elapsed_seconds=allocation.elapsed_seconds,
            limit_seconds=allocation.limit_seconds,
            nodes=len(allocation.nodes) or None,
            tasks=allocation.tasks,
            cores_per_task=allocation.cores_per_task,
            memory_limit_bytes=share.memory_bytes if share else None,
            gpu_count=share.gpu_count if share else None,
        )

    def _cores(self) -> str | None:
        return job_cores(self.share, self.steps) if self.share else None

    def _gpus(self, visible: Sequence[Gpu], fenced_elsewhere: bool) -> tuple[str, ...] | None:
        pids = self.members.work
        return job_gpus(self.share, visible, pids, self._gpu_names(), fenced_elsewhere=fenced_elsewhere)
