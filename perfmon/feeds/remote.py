"""The feeds of other nodes. Each runs an agent, a perfmon with no screen, whose output is its samples."""

from perfmon.collectors.base import Settings
from perfmon.collectors.batch_systems import system_of
from perfmon.feeds import srun, ssh_job
from perfmon.feeds.ssh import follow_hosts
from perfmon.samples import Sink

__all__ = ["follow_hosts", "follow_job"]


async def follow_job(job_id: str, settings: Settings, sink: Sink) -> str | None:
    """Runs until the job ends, and then returns a line that says so."""
    system = system_of(job_id)
    if system.locate is None:
        return await srun.follow_job(job_id, settings, sink)
    return await ssh_job.follow_job(job_id, system.words.name, system.locate, settings, sink)
