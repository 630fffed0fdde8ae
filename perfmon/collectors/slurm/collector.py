"""The user's Slurm jobs on this node. The controller is asked once about each, and never polled."""

import asyncio
import os
import shlex
import shutil
import socket
import time
from collections.abc import Sequence

from perfmon.collectors.base import Absent, Board, Collector, Settings
from perfmon.collectors.processes.collector import user_id
from perfmon.collectors.slurm.cgroups import SlurmCgroups
from perfmon.collectors.slurm.devices import holders
from perfmon.collectors.slurm.job import NodeJob, scontrol_command
from perfmon.collectors.slurm.members import EnvironmentSearch
from perfmon.collectors.system import procfs
from perfmon.collectors.system.threads import DaemonThread
from perfmon.samples import AnyReading
from perfmon.samples.devices import Gpu, Gpus
from perfmon.samples.job import Jobs
from perfmon.samples.processes import Footprints

CGROUP_MOUNT = "/sys/fs/cgroup"
EVERY_SECONDS = 5.0  # between searches for jobs; a reading follows each, and any change
FIRST_ANSWER_SECONDS = 0.2  # a slower controller's answer joins a later reading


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


class SlurmCollector(Collector):
    name = "slurm"
    stage = 1

    def __init__(self, settings: Settings, board: Board, mount: str = CGROUP_MOUNT) -> None:
        super().__init__(settings, board)
        host = socket.gethostname()
        self._node = os.environ.get("SLURMD_NODENAME") or host.partition(".")[0]
        names = {self._node, host}
        self._cgroups = SlurmCgroups(mount, names, procfs.read_text("/proc/self/cgroup"))
        self._environments = EnvironmentSearch(names)
        self._thread = DaemonThread()
        self._jobs: dict[str, NodeJob] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._due = 0.0
        self._last_pid = 0  # while it stands still, nothing was born anywhere
        self._posted: object = None  # what the last reading was made from
        self.notes.running(mount)

    async def read(self) -> Sequence[AnyReading]:
        now, last_pid = time.monotonic(), procfs.last_pid()
        due = now >= self._due
        if due:
            await self._thread.call(self._search)
            self._due = now + EVERY_SECONDS - self.settings.interval / 2
            await self._ask_about_new_jobs()
        if (
            due
            or last_pid != self._last_pid
            or not all(job.members.is_steady() for job in self._jobs.values())
        ):
            self._last_pid = last_pid
            await self._thread.call(self._update_members)
        jobs = sorted((job for job in self._jobs.values() if job.steps and not job.is_over), key=self._order)
        gpus = [gpu for reading in self.board.all(Gpus) for gpu in reading.gpus] if jobs else []
        basis = (
            [(job.id, job.members.work, job.allocation is None) for job in jobs],
            [(gpu.id, holders(gpu)) for gpu in gpus],
            self.board.one(Footprints) is None,
        )
        if basis == self._posted and not due:
            return []
        self._posted = basis
        return [await self._thread.call(lambda: self._measure(jobs, gpus))]

    def close(self) -> None:
        self._thread.close()
        for job_id, question in list(self._questions.items()):
            if question.cancel():
                del self._questions[job_id]
        self._due = 0.0

    def _search(self) -> None:
        uid = user_id(self.settings.user) if self.settings.user else os.getuid()
        jobs = {}
        for found in self._cgroups.jobs():
            if found.uid == uid or found.id == self.settings.job:
                job = jobs[found.id] = self._jobs.get(found.id) or NodeJob(found.id, self._node)
                job.cgroup = found.cgroup
        if not jobs and ("SLURM_JOB_ID" in os.environ or shutil.which("scontrol")):
            for job_id, steps in self._environments.jobs(uid).items():
                job = jobs[job_id] = self._jobs.get(job_id) or NodeJob(job_id, self._node)
                job.cgroup, job.steps = None, steps
        self._jobs = jobs
        if not (jobs or self._cgroups.present or self._posted):
            raise Absent("no Slurm job on this node")

    async def _ask_about_new_jobs(self) -> None:
        for job_id in self._questions.keys() - self._jobs.keys():
            self._questions.pop(job_id).cancel()
        new = {
            job_id: asyncio.create_task(job.ask())
            for job_id, job in self._jobs.items()
            if job_id not in self._questions
        }
        self._questions |= new
        if new:
            self.notes.running(shlex.join(scontrol_command("ID")))
            await asyncio.wait(new.values(), timeout=FIRST_ANSWER_SECONDS)

    def _update_members(self) -> None:
        for job in self._jobs.values():
            job.update(self.settings.pids)

    def _measure(self, jobs: list[NodeJob], gpus: list[Gpu]) -> Jobs:
        footprints = self.board.one(Footprints)
        self.notes.found = ", ".join(map(_whereabouts, jobs)) or "no job of this user's"
        self.notes.not_understood = next((job.complaint for job in jobs if job.complaint), "")
        inside = next((job for job in jobs if os.getpid() in job.steps), None)
        fenced = inside is not None and (not inside.share or len(gpus) <= inside.share.gpu_count)
        return Jobs(tuple(job.measure(gpus, footprints, fenced and job is not inside) for job in jobs))

    def _order(self, job: NodeJob) -> tuple[bool, bool, int]:
        """The job that was asked for, then the one that perfmon is inside, then the newest."""
        return job.id != self.settings.job, os.getpid() not in job.steps, -int(job.id)


def _whereabouts(job: NodeJob) -> str:
    return f"job {job.id} in {job.cgroup.folder if job.cgroup else 'the environment of its processes'}"
