"""Who holds the devices on the board, and whose devices have idle time."""

import os

from perfmon.collectors.base import Board
from perfmon.collectors.system import procfs
from perfmon.samples.devices import Gpus, Tiles

_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/kfd")
_RECENT_SAMPLES = 12


def holders_idle_percent(board: Board) -> dict[int, float | None]:
    """By PID: the idle share of the idlest device that it holds, or None where that is unknown."""
    held: list[tuple[int, float | None]] = []
    for reading in board.all(Gpus):
        for gpu in reading.gpus:
            recent = gpu.recent_sm_percent[-_RECENT_SAMPLES:]
            busy = sum(recent) / len(recent) if recent else gpu.sm_percent
            idle = None if busy is None else 100 - busy
            held += [(process.pid, idle) for process in gpu.processes or () if not process.graphics]
            held += [(pid, None) for instance in gpu.mig_instances for pid in instance.pids]
    for tiles in board.all(Tiles):
        held += [(tile.pid, tile.idle_percent) for tile in tiles.tiles if tile.pid]
    idlest: dict[int, float | None] = {}
    for pid, idle in held:
        before = idlest.get(pid)
        idlest[pid] = idle if before is None else max(before, idle or 0)
    return idlest


def is_local_holder(pid: int) -> bool:
    """In a container a driver may give the host's PID, which here is nobody's or a stranger's."""
    stat = procfs.stat(pid)
    if not stat or not stat.is_user_process:
        return False
    drivers = [path for path in _DRIVER_FILES if os.path.exists(path)]
    if not drivers or os.stat("/proc/self/ns/pid").st_ino == _FIRST_PID_NAMESPACE:
        return True
    return any(path in drivers for path in procfs.open_files(pid) or ())
