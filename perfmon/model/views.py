"""Builds the device, host and job parts of a Snapshot from a node's state."""

from typing import Any

import msgspec

from perfmon.model.devices import Device, rdu_of
from perfmon.model.node import NodeState
from perfmon.model.snapshot import (
    DeviceState,
    GpuView,
    HolderView,
    HostView,
    JobView,
    Snapshot,
    TileView,
)
from perfmon.samples.devices import DeviceStatus, Gpu, Tile
from perfmon.units import parse_ranges

NODE_IS_QUIET = "the node has gone quiet"


def gpu_view(node: NodeState, device: Device, gpu: Gpu, state: DeviceState, silent: bool) -> GpuView:
    trouble = NODE_IS_QUIET if silent else device.trouble
    figures = {} if trouble else _figures(device, gpu)
    figures |= {
        "id": gpu.id,
        "index": gpu.index,
        "label": device.label,
        "name": gpu.name,
        "vendor": gpu.vendor,
        "pci_address": gpu.pci_address,
        "device_index": gpu.device_index,
        "status": DeviceStatus.STALE if trouble else gpu.status,
        "note": trouble or gpu.note,
        "state": DeviceState.UNKNOWN if trouble else state,
        "ours": node.is_ours(device),
    }
    return GpuView(**figures)


def _figures(device: Device, gpu: Gpu) -> dict[str, Any]:
    figures = msgspec.structs.asdict(gpu)
    del figures["vacant"]  # its state says so
    if device.detail and gpu.status in (DeviceStatus.OK, DeviceStatus.MIG):
        figures |= msgspec.structs.asdict(device.detail)
    del figures["recent_sm_percent"], figures["recent_seconds"]
    figures["sm_percent"] = None if device.percent is None else round(device.percent, 1)
    if gpu.processes is not None:
        figures["processes"] = tuple(HolderView(**msgspec.structs.asdict(p)) for p in gpu.processes)
    return figures


def tile_view(node: NodeState, device: Device, tile: Tile, state: DeviceState, silent: bool) -> TileView:
    ours = node.is_ours(device)
    trouble = NODE_IS_QUIET if silent else device.trouble
    if trouble:
        return TileView(
            id=tile.id, status=DeviceStatus.STALE, note=trouble, state=DeviceState.UNKNOWN, ours=ours
        )
    return TileView(**msgspec.structs.asdict(tile), status=DeviceStatus.OK, note=None, state=state, ours=ours)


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
    cores, busy = len(parse_ranges(job.cores or "")) or job.core_count, node.job_busy_cores()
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


def without_idle(snapshot: Snapshot, skip: bool = True) -> Snapshot:
    """Leave out the GPUs that nobody holds, and the RDUs whose tiles are all free."""
    if not skip:
        return snapshot
    nodes = []
    for node in snapshot.nodes:
        active = {rdu_of(tile.id) for tile in node.tiles if tile.state != DeviceState.FREE}
        gpus = tuple(gpu for gpu in node.gpus if gpu.state != DeviceState.FREE)
        tiles = tuple(tile for tile in node.tiles if rdu_of(tile.id) in active)
        nodes.append(msgspec.structs.replace(node, gpus=gpus, tiles=tiles))
    return msgspec.structs.replace(snapshot, nodes=tuple(nodes))
