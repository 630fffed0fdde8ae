"""Which processes have a device open, for drivers that keep no list. Only the user's own can be seen."""

import os
from collections.abc import Container
from typing import NamedTuple

from perfmon.collectors.system import procfs

SEARCH_SECONDS = 4.9  # between searches, each of which looks at every descriptor of every process


class Opening(NamedTuple):
    pid: int
    descriptor: str
    path: str


def find_openings(devices: Container[str], proc: str = "/proc") -> list[Opening]:
    """Oldest process first, so that a trainer comes before the workers that inherited its descriptors."""
    pids = (int(name) for name in procfs.list_folder(proc) if name.isdecimal())
    found = [opening for pid in pids for opening in _openings(pid, proc) if opening.path in devices]
    stats = {pid: procfs.stat(pid) for pid in {opening.pid for opening in found}}
    ages = {pid: (stat.started, pid) for pid, stat in stats.items() if stat}
    return sorted((each for each in found if each.pid in ages), key=lambda each: ages[each.pid])


def _openings(pid: int, proc: str) -> list[Opening]:
    openings = []
    for descriptor in procfs.list_folder(f"{proc}/{pid}/fd"):
        try:
            openings.append(Opening(pid, descriptor, os.readlink(f"{proc}/{pid}/fd/{descriptor}")))
        except OSError:
            continue
    return openings
