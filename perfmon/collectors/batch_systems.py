"""The batch systems, which users call schedulers."""

from perfmon.collectors.pbs.batch_system import PBS
from perfmon.collectors.slurm.batch_system import SLURM
from perfmon.collectors.sources import BatchSystem

BATCH_SYSTEMS = (SLURM, PBS)


def installed_systems() -> list[BatchSystem]:
    return [system for system in BATCH_SYSTEMS if system.is_installed()]


def system_of(job_id: str) -> BatchSystem:
    """The one to ask about that job. Where none fits, the likeliest, whose refusal says why."""
    candidates = installed_systems() or list(BATCH_SYSTEMS)
    return next((system for system in candidates if system.job_id.fullmatch(job_id)), candidates[0])
