"""Looks for the processes that use a device, when the driver names none that is here."""

import os
import re
from collections.abc import Collection, Sequence

from perfmon.collectors.accelerators import device_files
from perfmon.collectors.processes.busiest import all_pids
from perfmon.collectors.processes.libraries import compiled_libraries
from perfmon.collectors.system import procfs
from perfmon.model.families import WORKER_NAME
from perfmon.samples.devices import Gpu, Tile

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 2.0, 30.0
MOST_PROCESSES = 300  # the newest; a container has far fewer
_MONITORS = re.compile(
    rb"perfmon|-smi|nvitop|nvtop|btop|gpustat|dcgm|nv-hostengine|nvidia-"
)  # they open it too


class Candidates:
    def __init__(self) -> None:
        self._found: set[int] = set()
        self._wanted_for: list[tuple[str, tuple[int, ...]]] = []
        self._wait = FIRST_WAIT_SECONDS
        self._due = 0.0

    def of(self, devices: Sequence[Gpu | Tile], holders: Collection[int], now: float) -> set[int]:
        """`holders` are the processes that the driver does name."""
        wanted_for = [(device.id, device.holders) for device in devices]
        if not devices:
            # A device that is known to be held only by its work may be in a pause.
            self._found = {pid for pid in self._found if pid not in holders and procfs.stat(pid)}
        elif wanted_for != self._wanted_for or now >= self._due:
            self._wait = min(LONGEST_WAIT_SECONDS, 2 * self._wait) if now >= self._due else FIRST_WAIT_SECONDS
            self._wanted_for = wanted_for
            self._due = now + self._wait
            users = {device.holders[:1] or device.id for device in devices}
            self._found = _narrow(_device_users(holders), len(users))
        return self._found


def _device_users(holders: Collection[int]) -> dict[int, procfs.Stat]:
    """Those with a driver's file open or, where the driver has no such file, with a framework loaded."""
    drivers = device_files()
    me = os.getuid()
    pids = [pid for pid in all_pids() if pid != os.getpid() and me in (0, procfs.owner(pid))]
    users = {}
    others = {}
    for pid in pids[-MOST_PROCESSES:]:
        stat = procfs.stat(pid)
        if not stat or not stat.is_user_process or pid in holders or stat.parent in holders:
            continue
        if stat.name == WORKER_NAME:
            continue
        if drivers and not any(path in drivers for path in procfs.open_files(pid) or ()):
            continue
        if compiled_libraries(pid):
            users[pid] = stat
        elif drivers and not _MONITORS.search(procfs.read_bytes(f"/proc/{pid}/cmdline")):
            others[pid] = stat
    return users or others


def _narrow(users: dict[int, procfs.Stat], wanted: int) -> set[int]:
    """A launcher loads the framework too, and what a trainer forks inherits its files."""
    parents = {stat.parent for stat in users.values()}
    topmost = {pid for pid, stat in users.items() if stat.parent not in users}
    launched = {pid for pid, stat in users.items() if stat.parent in topmost}
    childless = set(users) - parents
    for choice in (topmost, launched, topmost | launched, childless):
        if len(choice) == wanted:
            return choice
    return topmost if len(topmost) == 1 and not launched else set()
