"""Who holds the devices, and whose devices are worth a close look."""

import os
from collections.abc import Collection, Iterator

from perfmon.collectors.accelerators import device_files
from perfmon.collectors.base import LatestReadings
from perfmon.collectors.system import procfs
from perfmon.model.families import Family, find_families
from perfmon.model.power import may_spin
from perfmon.samples.devices import Gpu, Gpus, Tile, Tiles
from perfmon.samples.processes import Processes

_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_RECENT_SAMPLES = 12  # two seconds of NVML's


def all_devices(board: LatestReadings) -> Iterator[Gpu | Tile]:
    for gpus in board.all(Gpus):
        yield from gpus.gpus
    for tiles in board.all(Tiles):
        yield from tiles.tiles


def idle_percent(device: Gpu | Tile) -> float | None:
    """A device that may be spinning in a collective counts as wholly idle."""
    if may_spin(device):
        return 100.0
    recent = device.recent_sm_percent[-_RECENT_SAMPLES:]
    busy = sum(recent) / len(recent) if recent else device.busy_percent
    return None if busy is None else 100 - busy


def holders_idle_percent(board: LatestReadings) -> dict[int, float | None]:
    """By PID: the idle share of the idlest device that it holds, or None where that is unknown."""
    idlest: dict[int, float | None] = {}
    for device in all_devices(board):
        idle = idle_percent(device)
        for pid in device.holders:
            before = idlest.get(pid)
            idlest[pid] = idle if before is None else max(before, idle or 0)
    return idlest


def trainers_in(table: Processes, board: LatestReadings) -> dict[int, Family]:
    """For the collectors that follow this one."""
    holders = {pid for device in all_devices(board) for pid in device.holders} - set(table.unseen)
    return find_families(table.processes, holders.union(table.candidates or ()))


def held_by_unseen(board: LatestReadings, local: Collection[int]) -> list[Gpu | Tile]:
    """The devices that are in use, though the driver names no process that is here."""
    return [
        device
        for device in all_devices(board)
        if not any(pid in local for pid in device.holders) and (device.holders or device.is_used_unlisted)
    ]


def is_local_holder(pid: int) -> bool:
    """In a container a driver may give the host's PID, which here is nobody's or a stranger's."""
    stat = procfs.stat(pid)
    if not stat or not stat.is_user_process:
        return False
    drivers = device_files()
    if not drivers or _in_first_namespace():
        return True
    return any(path in drivers for path in procfs.open_files(pid) or ())


def is_dead(pid: int) -> bool:
    """A zombie; or no process at all, where every process can be seen."""
    stat = procfs.stat(pid)
    if stat:
        return stat.state == "Z"
    return _in_first_namespace() and procfs.stat(1) is not None  # hidepid hides the first process too


def _in_first_namespace() -> bool:
    return os.stat("/proc/self/ns/pid").st_ino == _FIRST_PID_NAMESPACE
