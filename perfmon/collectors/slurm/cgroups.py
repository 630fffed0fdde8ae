"""Finds this node's jobs in Slurm's cgroups: v1, v2, and v2 with SLUIDs for names."""

import glob
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from perfmon.collectors.slurm.members import environment
from perfmon.collectors.system import procfs
from perfmon.collectors.system.limits import memory_in_use, read_limit
from perfmon.parsers.slurm import JOB_FOLDER, parse_slurm_cgroup, parse_stepd_title

# Any of them may be the only one that Slurm was given.
V1_CONTROLLERS = ("freezer", "cpuset", "devices", "memory", "cpuacct")


class Memory(NamedTuple):
    used: int | None = None
    cache: int | None = None
    limit: int | None = None


class JobCgroup:
    def __init__(self, mount: str, path: str, tracker: str = "") -> None:
        """`tracker` is the v1 controller that lists its processes; v2 has one tree for everything."""
        self._mount, self._path, self._tracker = mount, path, tracker
        self.folder = self._folder_of(tracker)

    def _folder_of(self, controller: str) -> str:
        return f"{self._mount}/{controller}{self._path}" if self._tracker else self._mount + self._path

    def steps(self) -> dict[int, str]:
        """Each process, and its step: a number, batch, extern or interactive."""
        found = {}
        for step in _subfolders(self.folder):
            for folder in _tree(f"{self.folder}/{step}"):
                for pid in procfs.read_text(f"{folder}/cgroup.procs").split():
                    found[int(pid)] = step.removeprefix("step_")
        found.pop(0, None)  # stands for those in another PID namespace
        return found

    def cores(self) -> str | None:
        return procfs.read_text(f"{self._folder_of('cpuset')}/cpuset.cpus").strip() or None

    def cpu_seconds(self) -> float | None:
        """Of every step so far, the finished ones too."""
        if self._tracker:
            nanoseconds = procfs.read_int(f"{self._folder_of('cpuacct')}/cpuacct.usage")
            return None if nanoseconds is None else nanoseconds / 1e9
        microseconds = procfs.read_fields(f"{self.folder}/cpu.stat").get("usage_usec")
        return None if microseconds is None else microseconds / 1e6

    def memory(self) -> Memory:
        folder = self._folder_of("memory")
        fields = procfs.read_fields(f"{folder}/memory.stat")
        cache, shared = ("total_cache", "total_shmem") if self._tracker else ("file", "shmem")
        return Memory(
            memory_in_use(folder),
            max(0, fields[cache] - fields.get(shared, 0)) if cache in fields else None,
            read_limit(f"{folder}/{'memory.limit_in_bytes' if self._tracker else 'memory.max'}"),
        )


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
                for user in _subfolders(f"{self._mount}/{controller}/{name}"):
                    self.present = True
                    uid = user.removeprefix("uid_")
                    for job in _subfolders(f"{self._mount}/{controller}/{name}/{user}"):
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
            for job in _subfolders(self._mount + scope):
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


def _subfolders(folder: str) -> list[str]:
    try:
        if os.stat(folder).st_nlink == 2:  # none, and that is far cheaper to learn than by listing
            return []
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def _tree(folder: str) -> Iterator[str]:
    yield folder
    for name in _subfolders(folder):
        yield from _tree(f"{folder}/{name}")
