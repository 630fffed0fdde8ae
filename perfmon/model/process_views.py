"""Builds a Snapshot's list of processes from a node's state."""

from typing import NamedTuple

from perfmon.model.devices import Device
from perfmon.model.loader import ACTIVE_SHARE, Loader
from perfmon.model.node import NodeState
from perfmon.model.snapshot import LoaderView, NodeView, ProcessView, ProgressView, Role
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait
from perfmon.samples.devices import Tile
from perfmon.samples.processes import Process
from perfmon.units import format_ranges, parse_ranges

LOADER_SECONDS = 5.0
AWAKE_CORES = 0.02  # a worker that uses more is at work now, however little it has done before


class _Merit(NamedTuple):
    """How likely a process is to be the one that does a rank's work. The greatest wins."""

    is_profiled: bool
    is_trainer: bool
    cpu_seconds: float
    pid: int


def rank_pids(node: NodeState) -> set[int]:
    """Launch scripts and children inherit a rank's variables, so pick one process for each rank."""
    state = node.processes
    profiled = state.mpi_counts(node.now)
    workers = {worker.pid for trainer in state.trainers.values() for worker in trainer.family.workers}
    best: dict[tuple[str | None, int], _Merit] = {}  # by launch and rank
    for pid, process in state.by_pid.items():
        if process.rank is not None and pid not in workers:
            merit = _Merit(pid in profiled, pid in state.trainers, process.cpu_user_seconds, pid)
            rank = (process.launch, process.rank)
            best[rank] = max(merit, best.get(rank, merit))
    return {merit.pid for merit in best.values()}


def process_views(node: NodeState, *, ranks_only: bool = False) -> tuple[ProcessView, ...]:
    return _Listing(node).views(ranks_only)


class _Listing:
    """What is worked out once for all of a node's processes."""

    def __init__(self, node: NodeState) -> None:
        self._node = node
        self._state = state = node.processes
        self._held: dict[int, list[Device]] = {}
        for device in node.devices.by_id.values():
            for pid in {*device.holders, *device.users}:
                self._held.setdefault(pid, []).append(device)
        self._trainer_of_worker = {
            worker.pid: pid for pid, trainer in state.trainers.items() for worker in trainer.family.workers
        }
        self._ranks = rank_pids(node)
        self._stands = node.stacks.stands(node.now)
        self._mpi = state.mpi_counts(node.now)
        self._unseen = set(state.table.unseen if state.table else self._held)

    def views(self, ranks_only: bool) -> tuple[ProcessView, ...]:
        processes = self._state.by_pid.values()
        if ranks_only:
            return tuple(self._view(process) for process in processes if process.pid in self._ranks)
        unseen = [_unseen_view(pid, devices) for pid, devices in self._held.items() if pid in self._unseen]
        return (*map(self._view, processes), *unseen)

    def _role(self, pid: int) -> Role:
        if pid in self._state.trainers:
            return Role.TRAINER
        if pid in self._trainer_of_worker:
            return Role.WORKER
        if pid in self._ranks:
            return Role.RANK
        return Role.OTHER

    def _view(self, process: Process) -> ProcessView:
        node, state, pid = self._node, self._state, process.pid
        devices = [] if pid in self._unseen else self._held.get(pid, [])
        trainer = state.trainers.get(pid)
        footprint = state.footprints.get(pid)
        loader = trainer.loader(node.now - LOADER_SECONDS) if trainer else None
        shows_wait = trainer and trainer.family.workers and not trainer.denied
        return ProcessView(
            pid=pid,
            role=self._role(pid),
            cpu_percent=_percent(state.cpu_of(process)),
            parent=process.parent,
            trainer=self._trainer_of_worker.get(pid),
            name=process.name,
            user=process.user,
            command=process.command,
            state=process.state,
            ours=node.is_our_process(pid),
            threads=process.threads,
            age_seconds=round(max(0.0, node.now - state.born(process))),
            memory_bytes=process.resident_bytes,
            proportional_bytes=footprint.proportional_kib * 1024 if footprint else None,
            cores=process.cores,
            rank=process.rank if pid in self._ranks else None,
            devices=tuple(device.id for device in devices),
            device_memory_bytes=_device_memory(pid, devices) if devices else None,
            far_from_device=_is_far(node, process, devices),
            wait_percent=_percent(loader.wait) if loader and shows_wait else None,
            queued_percent=_percent(loader.queued) if loader else None,
            disk_percent=_percent(loader.loop_in(Wait.DISK)) if loader else None,
            mpi_percent=_percent(self._mpi[pid].share) if pid in self._mpi else None,
            loader=_loader_view(node, trainer, loader) if trainer else None,
            progress=trainer.progress.view(node.now, node.job) if trainer else None,
            stands_at=(self._stands[pid].words or None) if pid in self._stands else None,
        )


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)


def _loader_view(node: NodeState, trainer: Trainer, loader: Loader | None) -> LoaderView | None:
    workers = trainer.family.workers
    if not workers:
        return None
    probed = loader if loader and loader.active else None
    running: float | None
    if probed:
        active = set(probed.active)
        running = probed.running
    else:
        active = _active_by_lifetime(node, workers)
        shares = [node.processes.cpu[pid] for pid in active if pid in node.processes.cpu]
        running = sum(shares) / len(shares) if shares else None
    return LoaderView(
        workers=len(active),
        idle_workers=max(0, len(workers) - len(active)),
        guessed=trainer.family.guessed,
        cores=_joined({worker.cores for worker in workers if worker.pid in active and worker.cores}),
        running_percent=_percent(running),
        queued_percent=_percent(probed.worker_queued) if probed else None,
        disk_percent=_percent(probed.disk) if probed else None,
        asleep_percent=_percent(probed.asleep) if probed else None,
    )


def _active_by_lifetime(node: NodeState, workers: tuple[Process, ...]) -> set[int]:
    """Lifetime CPU tells idle validation workers from those that happen to rest this second."""
    used = {worker.pid: worker.cpu_user_seconds + worker.cpu_system_seconds for worker in workers}
    least = ACTIVE_SHARE * max(used.values())
    cpu = node.processes.cpu
    return {pid for pid, seconds in used.items() if seconds >= least or cpu.get(pid, 0) > AWAKE_CORES}


def _joined(core_lists: set[str]) -> str | None:
    if len(core_lists) == 1:
        return core_lists.pop()
    return format_ranges(core for cores in core_lists for core in parse_ranges(cores)) or None


def _is_far(node: NodeState, process: Process, devices: list[Device]) -> bool:
    """Whether none of its cores is near any of its devices."""
    if not devices or not node.topology or not process.cores:
        return False
    ids = {device.id for device in devices}
    endpoints = [endpoint for endpoint in node.topology.endpoints if endpoint.id in ids]
    own_cores = parse_ranges(process.cores)
    for endpoint in endpoints:
        near = endpoint.cores
        if not near and endpoint.numa_node is not None:
            near = node.topology.numa_cores.get(endpoint.numa_node)
        if not near or not own_cores.isdisjoint(parse_ranges(near)):
            return False
    return bool(endpoints)


def _device_memory(pid: int, devices: list[Device]) -> int | None:
    return sum(device.memory_of(pid) or 0 for device in devices) or None


def _unseen_view(pid: int, devices: list[Device]) -> ProcessView:
    """A holder that is known only from its device: in another namespace, hidden, or from a log."""
    reading = devices[0].reading
    if isinstance(reading, Tile):
        user, command = reading.user, reading.command
    else:
        names = {process.pid: process.name for process in reading.processes or ()}
        user, command = None, names.get(pid)
    return ProcessView(
        pid=pid,
        role=Role.UNSEEN,
        user=user,
        command=command,
        devices=tuple(device.id for device in devices),
        device_memory_bytes=_device_memory(pid, devices),
    )


def leading_progress(node: NodeView) -> ProgressView | None:
    """That of the slowest of our trainers. While some hold a device, the others are bystanders."""
    trainers = [process for process in node.processes if process.ours and process.role == Role.TRAINER]
    chosen = [process for process in trainers if process.devices] or trainers
    rates = [process.progress for process in chosen if process.progress]
    return min(rates, key=lambda progress: progress.steps_per_second, default=None)
