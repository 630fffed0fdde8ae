"""Describes processes. What a process keeps for life is read once."""

import os
import pwd
import shlex
import zlib
from dataclasses import dataclass
from functools import lru_cache

from perfmon.collectors.processes.libraries import libraries_of
from perfmon.collectors.system import procfs
from perfmon.collectors.system.limits import Limits
from perfmon.samples.processes import Process
from perfmon.units import format_ranges

COMMAND_LIMIT = 1024
SETTLED_SECONDS = 3.0  # a younger process may still be about to exec
_RANK_VARIABLES = (b"RANK", b"OMPI_COMM_WORLD_RANK", b"PMIX_RANK", b"PMI_RANK")
_SLURM_RANK = b"SLURM_PROCID"  # every process of a job has one, its shells too
_LAUNCH_VARIABLES = (
    (b"MASTER_PORT", b"MASTER_ADDR"),
    (b"PMIX_NAMESPACE",),
    (b"SLURM_STEP_ID", b"SLURM_JOB_ID"),
)
_GROUP_THREADS = (b"pt_nccl_", b"pt_gloo_")


@lru_cache(maxsize=256)
def user_name(uid: int | None) -> str:
    try:
        return "?" if uid is None else pwd.getpwuid(uid).pw_name.encode(errors="replace").decode()
    except KeyError:
        return str(uid)


def parse_rank(environment: bytes, slurm: bool = True) -> tuple[int | None, str | None]:
    """The rank, and a hash that all ranks of one launch share. No variable's value is kept."""
    variables = dict(entry.partition(b"=")[::2] for entry in environment.split(b"\0"))
    in_step = slurm and b"SLURM_STEP_ID" in variables  # a batch script has a rank too, but no step
    values = (variables.get(name, b"") for name in _RANK_VARIABLES + (_SLURM_RANK,) * in_step)
    rank = next((int(value) for value in values if value.isdigit() and len(value) < 9), None)
    for names in _LAUNCH_VARIABLES:
        if names[0] in variables:
            return rank, f"{zlib.crc32(b' '.join(variables.get(name, b'') for name in names)):08x}"
    return rank, None


def _environment(pid: int) -> bytes:
    return procfs.read_bytes(f"/proc/{pid}/environ", 1 << 18)


def launcher_rank(pid: int) -> int | None:
    return parse_rank(_environment(pid), slurm=False)[0]


@dataclass(frozen=True)
class _Lasting:
    user: str
    command: str
    rank: int | None
    launch: str | None


def _read_lasting(pid: int, name: str, watched: bool) -> _Lasting:
    words = procfs.read_bytes(f"/proc/{pid}/cmdline", COMMAND_LIMIT).rstrip(b"\0")
    program, *arguments = words.decode(errors="replace").split("\0")
    # Quotes show where an argument with spaces ends, which masking a secret needs to know.
    command = " ".join([program, *(shlex.quote(a) if " " in a else a for a in arguments)]) or f"[{name}]"
    environment = _environment(pid) if watched else b""
    return _Lasting(user_name(procfs.owner(pid)), command, *parse_rank(environment))


@lru_cache(maxsize=64)
def _is_distributed(pid: int, started: float, threads: int) -> bool:
    """Ranks that a script starts itself have no rank variable to read. Asked again when threads change."""
    names = (
        procfs.read_bytes(f"/proc/{pid}/task/{tid}/comm") for tid in procfs.list_folder(f"/proc/{pid}/task")
    )
    return any(name.startswith(_GROUP_THREADS) for name in names)


@lru_cache(maxsize=64)
def _libraries(pid: int, started: float, command: str, doublings: int) -> tuple[str, ...]:
    """A young process is still importing, so it is asked again each time that its age has doubled."""
    return libraries_of(pid, command)


def _affinity(pid: int) -> str | None:
    try:
        return _ranges(frozenset(os.sched_getaffinity(pid)))
    except OSError:
        return None


@lru_cache(maxsize=64)
def _ranges(cores: frozenset[int]) -> str:
    return format_ranges(cores)


class ProcessTable:
    def __init__(self) -> None:
        self._lasting: dict[tuple[int, float, str, bool], _Lasting] = {}

    def describe(self, pids: dict[int, bool], roots: set[int]) -> tuple[Process, ...]:
        """`pids` says for each process whether it is watched. Only `roots` get the dearer reads."""
        known, self._lasting = self._lasting, {}
        uptime = procfs.uptime()
        settled = uptime - SETTLED_SECONDS
        quotas: dict[bytes, float | None] = {}
        processes = []
        for pid, watched in sorted(pids.items()):
            stat = procfs.stat(pid)
            if not stat or not stat.is_user_process:
                continue
            key = (pid, stat.started, stat.name, watched)
            lasting = known.get(key) or _read_lasting(pid, stat.name, watched)
            if stat.started < settled:
                self._lasting[key] = lasting
            quota = None
            libraries: tuple[str, ...] = ()
            if pid in roots:
                cgroups = procfs.read_bytes(f"/proc/{pid}/cgroup")
                if cgroups not in quotas:
                    quotas[cgroups] = Limits(pid).quota_cores()
                quota = quotas[cgroups]
                doublings = int(uptime - stat.started).bit_length()
                libraries = _libraries(pid, stat.started, lasting.command, doublings)
            io = procfs.io(pid) if watched else None
            processes.append(
                Process(
                    pid=pid,
                    started=stat.started,
                    parent=stat.parent,
                    name=stat.name,
                    user=lasting.user,
                    command=lasting.command,
                    state=stat.state,
                    threads=stat.threads,
                    resident_bytes=stat.resident_bytes,
                    cores=_affinity(pid) if watched else None,
                    quota_cores=quota,
                    rank=lasting.rank,
                    launch=lasting.launch,
                    cpu_user_seconds=stat.user_seconds,
                    cpu_system_seconds=stat.system_seconds,
                    read_bytes=io.read if io else None,
                    written_bytes=io.written if io else None,
                    watched=watched,
                    distributed=pid in roots and _is_distributed(pid, stat.started, stat.threads),
                    libraries=libraries,
                )
            )
        return tuple(processes)
