"""What a process's cgroups allow it, on cgroup v1 and v2. The tightest level counts."""

import posixpath
from collections.abc import Iterator

from perfmon.collectors.system import procfs

_NO_LIMIT = 1 << 60  # v1 writes a huge number for "none"


class Limits:
    def __init__(self, pid: int | str = "self", root: str = "") -> None:
        self._mount = f"{root}/sys/fs/cgroup"
        self._paths: dict[str, str] = {}
        for line in procfs.read_text(f"{root}/proc/{pid}/cgroup").splitlines():
            controllers, _, path = line.partition(":")[2].partition(":")
            self._paths.update(dict.fromkeys(controllers.split(","), path))

    def _folders(self, controller: str) -> Iterator[str]:
        """The cgroup and its ancestors. In a container only the last of them may exist."""
        version_1 = controller in self._paths
        base = f"{self._mount}/{controller}" if version_1 else self._mount
        path = self._paths.get(controller if version_1 else "", "/")
        while path.strip("/"):
            yield base + path
            path = posixpath.dirname(path)
        yield base

    def quota_cores(self) -> float | None:
        quotas = []
        for folder in self._folders("cpu"):
            if "cpu" in self._paths:
                words = [
                    procfs.read_text(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
                ]
            else:
                words = procfs.read_text(f"{folder}/cpu.max").split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                quotas.append(round(int(words[0]) / int(words[1]), 2))
        return min(quotas, default=None)

    def memory_limit(self) -> tuple[int, str] | None:
        """The limit in bytes, and the cgroup that has it."""
        name = "memory.limit_in_bytes" if "memory" in self._paths else "memory.max"
        limits = ((read_limit(f"{folder}/{name}"), folder) for folder in self._folders("memory"))
        return min(((limit, folder) for limit, folder in limits if limit), default=None)


def read_limit(path: str) -> int | None:
    limit = procfs.read_int(path)
    return limit if limit and limit < _NO_LIMIT else None


def memory_in_use(folder: str) -> int | None:
    """What the kernel cannot reclaim by dropping file cache."""
    fields = procfs.read_fields(f"{folder}/memory.stat")
    if "total_rss" in fields:
        return fields["total_rss"] + fields.get("total_shmem", 0)
    return fields["anon"] + fields.get("shmem", 0) if "anon" in fields else None
