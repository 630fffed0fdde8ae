"""Which processes to read: a trainer with a few of its workers, or every rank."""

import os
import random
from collections.abc import Mapping
from typing import NamedTuple

from perfmon.collectors.base import Settings
from perfmon.collectors.processes.busiest import all_pids
from perfmon.collectors.processes.relatives import trainer_of
from perfmon.collectors.processes.table import launcher_rank
from perfmon.collectors.system import procfs
from perfmon.model.families import WORKER_NAME, Family
from perfmon.samples.processes import Processes

MOST_RANKS = 256  # on one node


class Target(NamedTuple):
    pid: int
    rank: int | None = None
    trainer: int | None = None  # of a worker
    workers: tuple[int, ...] = ()


def busiest_workers(family: Family, count: int) -> list[int]:
    """A loader that is not in use, such as the one for validation, has workers that only sleep."""

    def promise(pid: int) -> tuple[bool, float]:
        stat = procfs.stat(pid)
        is_awake = bool(stat and stat.state in ("R", "D"))
        return is_awake, (procfs.cpu_ms(pid) or 0) * random.uniform(0.9, 1.1)  # equals take turns

    return sorted((worker.pid for worker in family.workers), key=promise, reverse=True)[:count]


def every_rank(table: Processes, families: Mapping[int, Family], settings: Settings) -> list[Target]:
    """The trainers, and the ranks that hold no device. Failing both, the job's other Python processes."""
    workers = {worker.pid for family in families.values() for worker in family.workers}
    watched = [process for process in table.processes if process.watched and process.pid not in workers]
    taken = {(family.trainer.launch, family.trainer.rank) for family in families.values()}
    targets = [
        Target(pid, family.trainer.rank, workers=tuple(worker.pid for worker in family.workers))
        for pid, family in families.items()
    ]
    # A launch script and a rank's helpers have its variables too, but use less CPU.
    for process in sorted(watched, key=lambda process: -process.cpu_user_seconds):
        if process.rank is not None and (process.launch, process.rank) not in taken:
            taken.add((process.launch, process.rank))
            targets.append(Target(process.pid, process.rank))
    if not targets:
        python = [p for p in watched if "python" in p.command.partition(" ")[0] or p.pid in settings.pids]
        targets = [Target(p.pid) for p in python if "resource_tracker" not in p.command]
    return targets[:MOST_RANKS]


def sleeping_ranks() -> list[Target]:
    """A hung job with no device and no scheduler uses no CPU, so only a search of all processes finds it."""
    mine = {
        pid: stat for pid in all_pids() if procfs.owner(pid) == os.getuid() and (stat := procfs.stat(pid))
    }
    workers: dict[int, list[int]] = {}
    ranks: dict[int, int] = {}
    for pid, stat in mine.items():
        if stat.name == WORKER_NAME:
            workers.setdefault(trainer_of(pid) or 0, []).append(pid)
        elif _is_python(pid) and pid != os.getpid():
            rank = launcher_rank(pid)
            if rank is not None:
                ranks[pid] = rank
    found = [pid for pid in ranks if ranks.get(mine[pid].parent) != ranks[pid]]
    trainers = sorted({*found, *(pid for pid in workers if pid in mine and mine[pid].name != WORKER_NAME)})
    return [Target(pid, ranks.get(pid), workers=tuple(workers.get(pid, ()))) for pid in trainers[:MOST_RANKS]]


def _is_python(pid: int) -> bool:
    return b"python" in procfs.read_bytes(f"/proc/{pid}/cmdline").partition(b"\0")[0]
