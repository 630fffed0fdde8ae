"""Finds this node's jobs in Slurm's cgroups: v1, v2, and v2 with SLUIDs for names."""

import glob
from collections.abc import Collection, Iterator
from typing import NamedTuple

from perfmon.collectors.jobs.cgroup import V1_CONTROLLERS, Cgroup, processes_under, subfolders
from perfmon.collectors.slurm.members import environment
from perfmon.collectors.system import procfs
from perfmon.parsers.slurm import JOB_FOLDER, parse_slurm_cgroup, parse_stepd_title


class JobCgroup(Cgroup):
    def steps(self) -> dict[int, str]:
        """Each process, and its step: a number, batch, extern or interactive."""
        return {
            pid: step.removeprefix("step_")
            for step in subfolders(self.folder)
            for pid in processes_under(f"{self.folder}/{step}")
        }


class Found(NamedTuple):
    id: str
    uid: int
    cgroup: JobCgroup


class SlurmCgroups:
    def __init__(self, mount: str, node_names: Collection[str], own_cgroups: str) -> None:
        self._mount = mount
        own = parse_slurm_cgroup(own_cgroups)
        # A build that can run several slurmds on a host puts the node's name in the path.
        self._v1_names = {"slurm", *(f"slurm_{name}" for name in node_names)}
        self._v2_names = {"slurmstepd.scope", *(f"{name}_slurmstepd.scope" for name in node_names)}
        self._own_v2 = {own} if own and own.endswith(".scope") else set()
        if own and not self._own_v2:
            self._v1_names.add(own.lstrip("/"))
        self._known: dict[str, Found] = {}
        self.present = False  # whether the last search found Slurm's tree, with or without jobs

    def jobs(self) -> list[Found]:
        """Everyone's jobs."""
        self.present = False
        return [*self._v2_jobs(), *self._v1_jobs()]

    def _v1_jobs(self) -> Iterator[Found]:
        seen = set()
        for controller in V1_CONTROLLERS:
            for name in sorted(self._v1_names):
                for user in subfolders(f"{self._mount}/{controller}/{name}"):
                    self.present = True
                    uid = user.removeprefix("uid_")
                    for job in subfolders(f"{self._mount}/{controller}/{name}/{user}"):
                        match = JOB_FOLDER.fullmatch(job)
                        if match and match[1] and uid.isdecimal() and match[1] not in seen:
                            seen.add(match[1])
                            cgroup = JobCgroup(self._mount, f"/{name}/{user}/{job}", controller)
                            yield Found(match[1], int(uid), cgroup)
            if seen:
                return

    def _v2_jobs(self) -> Iterator[Found]:
        slices = glob.glob("*.slice", root_dir=self._mount)
        scopes = self._own_v2 | {f"/{slice_}/{name}" for slice_ in slices for name in self._v2_names}
        known, self._known = self._known, {}
        for scope in sorted(scopes):
            for job in subfolders(self._mount + scope):
                self.present = True
                path, match = f"{scope}/{job}", JOB_FOLDER.fullmatch(job)
                if match and (found := known.get(path) or _identify(JobCgroup(self._mount, path), match[1])):
                    if found.uid:  # what seems root's may be a user's task that has only just been forked
                        self._known[path] = found
                    yield found


def _identify(cgroup: JobCgroup, job_id: str | None) -> Found | None:
    """A v2 path never names the user and may not name the job, so ask the processes."""
    uid = None
    for pid, step in cgroup.steps().items():
        title = procfs.read_text(f"/proc/{pid}/cmdline")
        job_id = job_id or parse_stepd_title(title) or environment(pid).get("SLURM_JOB_ID")
        owner = procfs.owner(pid)
        if owner or (owner == 0 and step != "extern" and not title.startswith("slurmstepd")):
            uid = uid or owner
        if job_id and uid:
            break
    return Found(job_id, uid, cgroup) if job_id and job_id.isdecimal() and uid is not None else None
