"""The feeds of other nodes. Each runs an agent, a perfmon with no screen, whose output is its samples."""

from perfmon.feeds.srun import follow_job
from perfmon.feeds.ssh import follow_hosts

__all__ = ["follow_hosts", "follow_job"]
