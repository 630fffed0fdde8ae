"""One PBS job on this node."""

import os
import time

from perfmon.collectors.jobs.job import LocalJob
from perfmon.collectors.jobs.members import JobMembers, allowed_cores
from perfmon.collectors.pbs.batch_system import WORDS
from perfmon.collectors.pbs.server import ask_server
from perfmon.collectors.system import procfs
from perfmon.parsers.pbs import PbsJob
from perfmon.samples.job import Job
from perfmon.units import format_ranges

PBS_PROGRAMS = ("pbs_mom", "pbs_demux")
ON_ITS_NODES = frozenset("RSU")  # running, or suspended
POLL_LAG_SECONDS = 600  # the server learns a job's time at its nodes' polls, by default up to 120 s apart


class _Members(JobMembers):
    def _is_schedulers(self, name: str, command: bytes, step: str) -> bool:
        return name in PBS_PROGRAMS


class PbsNodeJob(LocalJob):
    def __init__(self, job_id: str, host: str) -> None:
        super().__init__(Job(job_id, scheduler=WORDS), _Members())
        self._host = host

    async def _ask_once(self) -> None:
        job = await ask_server(self.id)
        self.is_over = not job or job.state not in ON_ITS_NODES
        if not job:
            return
        share = job.share_of(self._host)
        self.granted = Job(
            id=self.id,
            name=job.name,
            user=job.user,
            elapsed_seconds=_elapsed_seconds(job),
            limit_seconds=job.limit_seconds,
            nodes=len(job.shares) or None,
            tasks=job.ranks or None,
            cores_per_task=max(1, job.cores // job.ranks) if job.cores and job.ranks else None,
            core_count=share.cores,
            memory_limit_bytes=share.memory_bytes,
            gpu_count=share.gpus,
            scheduler=WORDS,
        )

    def _cores(self) -> str | None:
        """Without a cpuset PBS binds nothing: the cores are known only if the job may use no others."""
        given = self.granted.core_count
        if not given:
            return None
        if given >= (os.cpu_count() or 1):  # however its launcher has bound the ranks
            return procfs.read_text("/sys/devices/system/cpu/online").strip() or None
        allowed = allowed_cores(self.steps)
        return format_ranges(allowed) if len(allowed) == given else None


def _elapsed_seconds(job: PbsJob) -> float | None:
    """The start time is exact but has no zone, so it is believed only where the server's count agrees."""
    if job.started is None:
        return job.used_seconds
    since_start = time.time() - job.started.timestamp()
    if 0 <= since_start - (job.used_seconds or 0) <= POLL_LAG_SECONDS:
        return since_start
    return job.used_seconds
