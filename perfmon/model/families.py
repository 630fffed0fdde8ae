"""Which processes are trainers, and which of their descendants are loader workers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter

from perfmon.samples.processes import Process

WORKER_NAME = "pt_data_worker"  # PyTorch has named its workers since 2.5
COMPILERS = frozenset({"cc1", "cc1plus", "cicc", "ptxas", "nvcc", "clang", "clang++", "hipcc", "ninja"})
_COMPILE_WORKER = "compile_worker"
_FORK_SERVER = "multiprocessing.forkserver"
_SPAWNED = "multiprocessing.spawn"
COMMAND_MARKS = (_COMPILE_WORKER, _FORK_SERVER, _SPAWNED)  # all that is looked for in a command


@dataclass(frozen=True)
class Family:
    trainer: Process
    workers: tuple[Process, ...]
    helpers: tuple[Process, ...]  # the other descendants
    guessed: bool  # the workers carry no name, and are known only by their place and command

    @property
    def compilers(self) -> list[Process]:
        return [p for p in self.helpers if p.name in COMPILERS or _COMPILE_WORKER in p.command]

    def as_in(self, table: Mapping[int, Process]) -> "Family":
        """The same members, with a later table's figures."""
        workers = tuple([table[worker.pid] for worker in self.workers])
        helpers = tuple([table[helper.pid] for helper in self.helpers])
        return Family(table[self.trainer.pid], workers, helpers, self.guessed)


# All that `find_families` may go by: while none of this changes, neither do the families.
kinship = attrgetter("pid", "started", "parent", "name", "command", "watched")


def is_fork_server(process: Process) -> bool:
    return _FORK_SERVER in process.command and process.name != WORKER_NAME


def find_families(processes: Iterable[Process], holders: Collection[int]) -> dict[int, Family]:
    """By the trainer's PID. A trainer holds a device, or has named workers."""
    by_pid = {process.pid: process for process in processes if process.watched}
    children: defaultdict[int, list[Process]] = defaultdict(list)
    for process in by_pid.values():
        if process.parent != process.pid:
            children[process.parent].append(process)
    trainers = {pid for pid in holders if pid in by_pid and by_pid[pid].name != WORKER_NAME}
    for process in by_pid.values():
        if process.name == WORKER_NAME and (owner := _owner(process, by_pid, trainers)):
            trainers.add(owner.pid)

    def descendants(pid: int) -> list[Process]:
        found = [child for child in children.get(pid, ()) if child.pid not in trainers]
        for process in found:  # which grows as it is walked
            found += [child for child in children.get(process.pid, ()) if child.pid not in trainers]
        return found

    return {pid: _family(by_pid[pid], descendants(pid), by_pid) for pid in sorted(trainers)}


def _owner(worker: Process, by_pid: dict[int, Process], trainers: set[int]) -> Process | None:
    parent = by_pid.get(worker.parent)
    if parent and parent.pid not in trainers and is_fork_server(parent):
        parent = by_pid.get(parent.parent)
    return parent if parent and parent.name != WORKER_NAME else None


def _family(trainer: Process, below: list[Process], by_pid: dict[int, Process]) -> Family:
    def is_named(process: Process) -> bool:  # what a worker forks inherits its name
        return process.name == WORKER_NAME and by_pid[process.parent].name != WORKER_NAME

    def looks_like_one(process: Process) -> bool:
        if process.parent == trainer.pid:
            return process.command == trainer.command or _SPAWNED in process.command
        server = by_pid[process.parent]
        return server.parent == trainer.pid and is_fork_server(server)

    named = [process for process in below if is_named(process)]
    workers = named or [process for process in below if looks_like_one(process)]
    chosen = {worker.pid for worker in workers}
    helpers = tuple(process for process in below if process.pid not in chosen)
    return Family(trainer, tuple(workers), helpers, guessed=bool(workers) and not named)
