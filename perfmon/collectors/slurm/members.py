"""How Slurm marks a job's processes, and which of them are Slurm's own."""

from collections.abc import Collection

from perfmon.collectors.jobs.members import BATCH, EnvironmentScan, JobMembers, Place, read_variables

SLURM_PROGRAMS = ("slurmstepd", "srun")


def environment(pid: int) -> dict[str, str]:
    """Slurm's and CUDA's variables. Another user's process has none that can be read."""
    return read_variables(pid, b"SLURM", b"CUDA_")


class EnvironmentSearch(EnvironmentScan):
    def __init__(self, node_names: Collection[str]) -> None:
        super().__init__()
        self._node_names = node_names

    def _place(self, pid: int) -> Place | None:
        variables = environment(pid)
        # salloc's shell on a login node has a job id too, but no node name.
        job_id = variables.get("SLURM_JOB_ID", "")
        if job_id.isdecimal() and variables.get("SLURMD_NODENAME") in self._node_names:
            return Place(job_id, variables.get("SLURM_STEP_ID", BATCH))
        return None


class Members(JobMembers):
    def _is_schedulers(self, name: str, command: bytes, step: str) -> bool:
        if name in SLURM_PROGRAMS or command.startswith(b"slurmstepd:"):
            return True
        keeps_step_open = command.endswith(b"sleep\x00100000000\0") or "sshd" in name
        return step == "extern" and keeps_step_open
