"""Builds the device, process and job parts of a Snapshot from a node's state."""

from typing import Any

import msgspec

from perfmon.model.devices import Device, rdu_of
from perfmon.model.node import NodeState
from perfmon.model.snapshot import (
    GpuView,
    HolderView,
    HostView,
    JobView,
    LoaderView,
    ProcessView,
    Snapshot,
    TileView,
)
from perfmon.model.trainer import ACTIVE_SHARE, Loader, Trainer
from perfmon.samples.devices import Gpu, Tile
from perfmon.samples.processes import Process
from perfmon.units import format_ranges, parse_ranges

LOADER_SECONDS = 5.0


def _percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)


def gpu_view(node: NodeState, device: Device, gpu: Gpu, state: str, silent: bool) -> GpuView:
    trouble = "the node has gone quiet" if silent else device.trouble
    figures: dict[str, Any] = {}
    if not trouble:
        figures = msgspec.structs.asdict(gpu) | (
            msgspec.structs.asdict(device.detail) if device.detail and gpu.status in ("ok", "mig") else {}
        )
        del figures["recent_sm_percent"], figures["recent_seconds"]
        figures["sm_percent"] = None if device.percent is None else round(device.percent, 1)
        if gpu.processes is not None:
            figures["processes"] = tuple(HolderView(**msgspec.structs.asdict(p)) for p in gpu.processes)
    figures |= {
        "id": gpu.id,
        "index": gpu.index,
        "label": device.label,
        "name": gpu.name,
        "vendor": gpu.vendor,
        "pci_address": gpu.pci_address,
        "status": "stale" if trouble else gpu.status,
        "note": trouble or gpu.note,
        "state": "unknown" if trouble else state,
        "ours": node.is_ours(device),
    }
    return GpuView(**figures)


def tile_view(node: NodeState, device: Device, tile: Tile, state: str, silent: bool) -> TileView:
    ours = node.is_ours(device)
    if trouble := "the node has gone quiet" if silent else device.trouble:
        return TileView(id=tile.id, status="stale", note=trouble, state="unknown", ours=ours)
    return TileView(**msgspec.structs.asdict(tile), status="ok", note=None, state=state, ours=ours)


def host_view(node: NodeState) -> HostView:
    job = node.job
    if not job:
        return node.host.view(None, None, None)
    return node.host.view(job.cores, job.memory_used_bytes, job.memory_limit_bytes)


def job_view(node: NodeState) -> JobView | None:
    job = node.job
    if not job:
        return None
    read_at, reading = node.jobs[-1]
    cores, busy = len(parse_ranges(job.cores or "")), node.job_busy_cores()
    efficiency = None
    if cores and job.elapsed_seconds and job.cpu_seconds is not None:
        efficiency = round(job.cpu_seconds / (cores * job.elapsed_seconds), 3)
    elapsed = job.elapsed_seconds
    return JobView(
        id=job.id,
        name=job.name,
        user=job.user,
        elapsed_seconds=None if elapsed is None else round(elapsed + max(0.0, node.now - read_at)),
        limit_seconds=job.limit_seconds,
        nodes=job.nodes,
        tasks=job.tasks,
        cores_per_task=job.cores_per_task,
        allocated_cores=cores or None,
        busy_cores=None if busy is None else round(busy, 2),
        cpu_efficiency=efficiency,
        memory_used_bytes=job.memory_used_bytes,
        memory_cache_bytes=job.memory_cache_bytes,
        memory_limit_bytes=job.memory_limit_bytes,
        gpus=job.gpus,
        other_jobs=tuple(other.id for other in reading.jobs if other is not job),
    )


def _loader_view(node: NodeState, trainer: Trainer, loader: Loader | None) -> LoaderView | None:
    workers = trainer.family.workers
    if not workers:
        return None
    probed = loader if loader and loader.active else None
    if probed:
        active, running = set(probed.active), probed.running
    else:
        # Lifetime CPU tells idle validation workers from those that happen to rest this second.
        used = {w.pid: w.cpu_user_seconds + w.cpu_system_seconds for w in workers}
        least = ACTIVE_SHARE * max(used.values())
        cpu = node.processes.cpu
        active = {pid for pid, seconds in used.items() if seconds >= least or cpu.get(pid, 0) > 0.02}
        shares = [cpu[pid] for pid in active if pid in cpu]
        running = sum(shares) / len(shares) if shares else -1
    lists = {worker.cores for worker in workers if worker.pid in active and worker.cores}
    return LoaderView(
        workers=len(active),
        idle_workers=max(0, len(workers) - len(active)),
        guessed=trainer.family.guessed,
        cores=lists.pop()
        if len(lists) == 1
        else format_ranges(c for t in lists for c in parse_ranges(t)) or None,
        running_percent=_percent(running) if running >= 0 else None,
        queued_percent=_percent(probed.worker_queued) if probed else None,
        disk_percent=_percent(probed.disk) if probed else None,
        asleep_percent=_percent(probed.asleep) if probed else None,
    )


def _is_far(node: NodeState, process: Process, devices: list[Device]) -> bool:
    """Whether none of its cores is near any of its GPUs."""
    if not node.topology or not process.cores:
        return False
    ids = {device.id for device in devices}
    near = [
        end.cores or node.topology.numa_cores.get(-1 if end.numa_node is None else end.numa_node)
        for end in node.topology.endpoints
        if end.id in ids
    ]
    mine = parse_ranges(process.cores)
    return bool(near) and all(cores and mine.isdisjoint(parse_ranges(cores)) for cores in near)


def rank_pids(node: NodeState) -> set[int]:
    """Launch scripts and children inherit a rank's variables, so pick one process for each rank."""
    state = node.processes
    profiled = state.mpi_counts(node.now)
    workers = {worker.pid for trainer in state.trainers.values() for worker in trainer.family.workers}
    best: dict[tuple[str | None, int], tuple[bool, bool, float, int]] = {}
    for pid, process in state.by_pid.items():
        if process.rank is not None and pid not in workers:
            merit = (pid in profiled, pid in state.trainers, process.cpu_user_seconds, pid)
            best[process.launch, process.rank] = max(merit, best.get((process.launch, process.rank), merit))
    return {merit[-1] for merit in best.values()}


def _device_memory(pid: int, devices: list[Device]) -> int | None:
    gpus = [device.reading for device in devices if isinstance(device.reading, Gpu)]
    sizes = [p.memory_bytes for gpu in gpus for p in gpu.processes or () if p.pid == pid and p.memory_bytes]
    return sum(sizes) if sizes else None


def process_views(node: NodeState, *, ranks_only: bool = False) -> tuple[ProcessView, ...]:
    state = node.processes
    held: dict[int, list[Device]] = {}
    for device in node.devices.by_id.values():
        for pid in device.holders:
            held.setdefault(pid, []).append(device)
    owners = {worker.pid: pid for pid, trainer in state.trainers.items() for worker in trainer.family.workers}
    ranks, mpi = rank_pids(node), state.mpi_counts(node.now)
    unseen = set(state.table.unseen) if state.table else set()
    views = []
    for pid, process in state.by_pid.items():
        if ranks_only and pid not in ranks:
            continue
        devices = [] if pid in unseen else held.pop(pid, [])
        trainer, footprint = state.trainers.get(pid), state.footprints.get(pid)
        loader = trainer.loader(node.now - LOADER_SECONDS) if trainer else None
        waits = loader and trainer and trainer.family.workers and not trainer.denied
        views.append(
            ProcessView(
                pid=pid,
                role="trainer"
                if trainer
                else "worker"
                if pid in owners
                else "rank"
                if pid in ranks
                else "other",
                cpu_percent=_percent(state.cpu_of(process)),
                parent=process.parent,
                trainer=owners.get(pid),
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
                rank=process.rank if pid in ranks else None,
                devices=tuple(device.id for device in devices),
                device_memory_bytes=_device_memory(pid, devices) if devices else None,
                far_from_device=bool(devices) and _is_far(node, process, devices),
                wait_percent=_percent(loader.wait) if loader and waits else None,
                queued_percent=_percent(loader.queued) if loader else None,
                disk_percent=_percent(loader.main.get("disk", 0.0)) if loader else None,
                mpi_percent=_percent(mpi[pid][0] / mpi[pid][1]) if pid in mpi else None,
                loader=_loader_view(node, trainer, loader) if trainer else None,
            )
        )
    for pid, devices in () if ranks_only else held.items():
        if pid in unseen or not state.table:
            views.append(_unseen_view(pid, devices))
    return tuple(views)


def _unseen_view(pid: int, devices: list[Device]) -> ProcessView:
    """A holder that is known only from its device: in another namespace, hidden, or from a log."""
    reading = devices[0].reading
    if isinstance(reading, Tile):
        user, command = reading.user, reading.command
    else:
        user, command = None, next((p.name for p in reading.processes or () if p.pid == pid), None)
    return ProcessView(
        pid=pid,
        role="unseen",
        user=user,
        command=command,
        devices=tuple(device.id for device in devices),
        device_memory_bytes=_device_memory(pid, devices),
    )


def without_idle(snapshot: Snapshot, skip: bool = True) -> Snapshot:
    """Leave out the GPUs that nobody holds, and the RDUs whose tiles are all free."""
    if not skip:
        return snapshot
    nodes = []
    for node in snapshot.nodes:
        active = {rdu_of(tile.id) for tile in node.tiles if tile.state != "free"}
        gpus = tuple(gpu for gpu in node.gpus if gpu.state != "free")
        tiles = tuple(tile for tile in node.tiles if rdu_of(tile.id) in active)
        nodes.append(msgspec.structs.replace(node, gpus=gpus, tiles=tiles))
    return msgspec.structs.replace(snapshot, nodes=tuple(nodes))
