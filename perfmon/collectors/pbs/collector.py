"""Finds the user's PBS jobs on this node, also from a login that is in none of them."""

import socket
from collections.abc import Iterator

from perfmon.collectors.base import Absent, LatestReadings, Settings
from perfmon.collectors.jobs.cgroup import CGROUP_MOUNT, V1_CONTROLLERS, Cgroup, subfolders
from perfmon.collectors.jobs.collector import JobCollector
from perfmon.collectors.jobs.job import LocalJob
from perfmon.collectors.jobs.members import BATCH, EnvironmentScan, Place, read_variables
from perfmon.collectors.pbs.batch_system import JOB_ID
from perfmon.collectors.pbs.job import PbsNodeJob
from perfmon.collectors.system import procfs

# Where the optional cgroups hook keeps a folder for each job.
TREES = ("/pbs_jobs.service/jobid", "/pbs_jobs.service/jobs")


class _EnvironmentSearch(EnvironmentScan):
    def _place(self, pid: int) -> Place | None:
        variables = read_variables(pid, b"PBS_JOBID=", b"SLURM_JOB_ID=")
        job_id = variables.get("PBS_JOBID", "")
        # Slurm can set PBS's variables, for scripts that were written for it.
        if JOB_ID.fullmatch(job_id) and "SLURM_JOB_ID" not in variables:
            return Place(job_id, BATCH)
        return None


class PbsCollector(JobCollector):
    name = "pbs"
    question = "qstat -f -F json ID"

    def __init__(self, settings: Settings, board: LatestReadings, mount: str = CGROUP_MOUNT) -> None:
        super().__init__(settings, board)
        self._mount = mount
        self._host = socket.gethostname()
        self._environments = _EnvironmentSearch()
        self.notes.running(mount)

    def _search(self, uid: int | None) -> None:
        marked = self._environments.jobs(uid)  # each job's processes, by their PBS_JOBID
        jobs = {job_id: self._job(job_id, None, steps) for job_id, steps in marked.items()}
        for name, cgroup in self._cgroups():
            inside = cgroup.steps()
            job_id = _job_of(name, inside, marked)
            is_users = any(uid in (None, procfs.owner(pid)) for pid in inside)
            if not JOB_ID.fullmatch(job_id) or not (is_users or job_id == self.settings.job):
                continue
            # A launcher that goes through ssh starts ranks outside the cgroup, whose counts then miss them.
            outside = {pid: BATCH for pid in marked.get(job_id, {}).keys() - inside.keys() if _is_alive(pid)}
            jobs[job_id] = self._job(job_id, None if outside else cgroup, inside | outside)
        self._jobs = jobs
        if not (jobs or self._posted):
            raise Absent("no PBS job of this user's on this node")

    def _job(self, job_id: str, cgroup: Cgroup | None, steps: dict[int, str]) -> LocalJob:
        job = self._jobs.get(job_id) or PbsNodeJob(job_id, self._host)
        job.cgroup, job.steps = cgroup, steps
        return job

    def _cgroups(self) -> Iterator[tuple[str, Cgroup]]:
        """Everyone's, each with its folder's name."""
        for controller in ("", *V1_CONTROLLERS):  # v2 has one tree for them all
            found = [
                (tree, name) for tree in TREES for name in subfolders(f"{self._mount}/{controller}{tree}")
            ]
            for tree, name in found:
                yield name, Cgroup(self._mount, f"{tree}/{name}", controller)
            if found:
                return


def _is_alive(pid: int) -> bool:
    stat = procfs.stat(pid)
    return stat is not None and stat.is_user_process


def _job_of(folder: str, inside: dict[int, str], marked: dict[str, dict[int, str]]) -> str:
    """A v2 folder is named by the job's number alone, so its processes' word comes first."""
    if folder in marked:
        return folder
    number = folder.partition(".")[0]
    for job_id, steps in marked.items():
        if job_id.startswith(number) and not steps.keys().isdisjoint(inside):
            return job_id
    return folder
