"""What a job's cgroup counts and allows, on v1 and v2."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from perfmon.collectors.jobs.members import BATCH
from perfmon.collectors.system import procfs
from perfmon.collectors.system.limits import memory_in_use, read_limit

CGROUP_MOUNT = "/sys/fs/cgroup"
# Any of them may be the only one that the batch system was given.
V1_CONTROLLERS = ("freezer", "cpuset", "devices", "memory", "cpuacct")


class Memory(NamedTuple):
    used: int | None = None
    cache: int | None = None
    limit: int | None = None


class Cgroup:
    def __init__(self, mount: str, path: str, tracker: str = "") -> None:
        """`tracker` is the v1 controller that lists its processes; v2 has one tree for everything."""
        self._mount, self._path, self._tracker = mount, path, tracker
        self.folder = self._folder_of(tracker)

    def _folder_of(self, controller: str) -> str:
        return f"{self._mount}/{controller}{self._path}" if self._tracker else self._mount + self._path

    def steps(self) -> dict[int, str]:
        """Each process, and its step."""
        return dict.fromkeys(processes_under(self.folder), BATCH)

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


def processes_under(folder: str) -> list[int]:
    listed = (pid for each in _tree(folder) for pid in procfs.read_text(f"{each}/cgroup.procs").split())
    return [int(pid) for pid in listed if pid != "0"]  # which stands for those in another PID namespace


def subfolders(folder: str) -> list[str]:
    try:
        if os.stat(folder).st_nlink == 2:  # none, and that is far cheaper to learn than by listing
            return []
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def _tree(folder: str) -> Iterator[str]:
    yield folder
    for name in subfolders(folder):
        yield from _tree(f"{folder}/{name}")
