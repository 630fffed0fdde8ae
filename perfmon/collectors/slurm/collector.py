"""Finds the user's Slurm jobs on this node."""

import os
import shlex
import shutil
import socket

from perfmon.collectors.base import Absent, LatestReadings, Settings
from perfmon.collectors.jobs.cgroup import CGROUP_MOUNT
from perfmon.collectors.jobs.collector import JobCollector
from perfmon.collectors.slurm.cgroups import SlurmCgroups
from perfmon.collectors.slurm.job import NodeJob, scontrol_command
from perfmon.collectors.slurm.members import EnvironmentSearch
from perfmon.collectors.system import procfs


def is_extra_copy() -> bool:
    """Whether srun started several copies of perfmon, and this one should exit quietly.

    With --pty only the first task has the terminal, and the others' output is thrown away, so they are
    extra. Without it, the first task on each node stays and the rest are extra. Both hold for --once and
    --json too, which then print each node once. Not for `perfmon run`: each copy has a command to run.
    """
    variables = os.environ
    if variables.get("SLURM_PROCID", "0") == "0" or os.isatty(1):
        return False
    if "SLURM_PTY_PORT" in variables and os.path.realpath("/proc/self/fd/1") == os.devnull:
        return True
    is_the_task = variables.get("SLURM_TASK_PID") == str(os.getpid())  # and not called by a job's program
    return is_the_task and variables.get("SLURM_LOCALID", "0") != "0"


class SlurmCollector(JobCollector):
    name = "slurm"
    question = shlex.join(scontrol_command("ID"))

    def __init__(self, settings: Settings, board: LatestReadings, mount: str = CGROUP_MOUNT) -> None:
        super().__init__(settings, board)
        host = socket.gethostname()
        self._node = os.environ.get("SLURMD_NODENAME") or host.partition(".")[0]
        names = {self._node, host}
        self._cgroups = SlurmCgroups(mount, names, procfs.read_text("/proc/self/cgroup"))
        self._environments = EnvironmentSearch(names)
        self.notes.running(mount)

    def _search(self, uid: int | None) -> None:
        jobs = {}
        for found in self._cgroups.jobs():
            if uid in (None, found.uid) or found.id == self.settings.job:
                job = jobs[found.id] = self._jobs.get(found.id) or NodeJob(found.id, self._node)
                job.cgroup = found.cgroup
        if not jobs and ("SLURM_JOB_ID" in os.environ or shutil.which("scontrol")):
            for job_id, steps in self._environments.jobs(uid).items():
                job = jobs[job_id] = self._jobs.get(job_id) or NodeJob(job_id, self._node)
                job.cgroup, job.steps = None, steps
        self._jobs = jobs
        if not (jobs or self._cgroups.present or self._posted):
            raise Absent("no Slurm job on this node")
