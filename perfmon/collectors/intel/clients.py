"""Who uses each Intel GPU, and how much, from the driver's files. A read may hang while a GPU resets."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from perfmon.collectors.system import procfs
from perfmon.collectors.system.openers import SEARCH_SECONDS, Opening, find_openings
from perfmon.parsers.drm_fdinfo import Client, parse_client
from perfmon.samples.devices import GpuProcess
from perfmon.units import MIB

# Level Zero opens every GPU of the node, at a cost of about 2 MiB on each, whichever it goes on to use.
HOLDER_BYTES = 64 * MIB
IN_USE_BYTES = 256 * MIB  # a tile that nobody uses has 40 to 65 MiB in use, and a GPU twice that


def holders_among(openers: Iterable[GpuProcess]) -> tuple[GpuProcess, ...]:
    """Those that use the GPU. A process that has opened it several times is listed once."""
    sizes: dict[int, int] = {}
    for opener in openers:
        sizes[opener.pid] = sizes.get(opener.pid, 0) + (opener.memory_bytes or 0)
    return tuple(GpuProcess(pid, size) for pid, size in sizes.items() if size >= HOLDER_BYTES)


def listed_holders(card: Path) -> tuple[GpuProcess, ...] | None:
    """Everyone's, from the list that only Intel's out-of-tree i915 keeps. None without it.

    Its `busy` counters are left alone: they may stand still for as long as a job keeps the GPU.
    """
    folder = card / "clients"
    if not folder.is_dir():
        return None
    openers = []
    for name in procfs.list_folder(str(folder)):
        pid = procfs.read_int(f"{folder}/{name}/pid")  # in angle brackets once it has closed the device
        size = procfs.read_int(f"{folder}/{name}/total_device_memory_buffer_objects/created_bytes")
        if pid and size is None:
            return None
        if pid:
            openers.append(GpuProcess(pid, size))
    return holders_among(openers)


@dataclass(frozen=True)
class Usage:
    """Of one GPU, by the processes that this user may look at."""

    processes: tuple[GpuProcess, ...]
    busy_percent: float | None
    memory_bytes: int | None


class Fdinfo:
    """Follows the figures that xe, and the kernel's own i915, keep for each open device."""

    def __init__(self, render_nodes: Iterable[str], proc: str) -> None:
        self._nodes, self._proc = frozenset(render_nodes), proc
        self._openings: list[Opening] = []
        self._search_due = 0.0
        self._before: dict[tuple[str, str], Client] = {}  # by PCI address and client id
        self._read_at = 0.0

    def usage(self) -> dict[str, Usage]:
        """By PCI address. A GPU is left out if none of those processes uses it."""
        now = time.monotonic()
        if now >= self._search_due:
            self._search_due = now + SEARCH_SECONDS
            self._openings = find_openings(self._nodes, self._proc)
        clients, openings = {}, {}
        for opening in self._openings:
            client = parse_client(procfs.read_text(f"{self._proc}/{opening.pid}/fdinfo/{opening.descriptor}"))
            if client and (client.address, client.id) not in clients:  # a worker shares its trainer's
                clients[client.address, client.id] = client
                openings[client.address, client.id] = opening
        self._openings = list(openings.values())
        by_address: dict[str, list[GpuProcess]] = {}
        shares = _tile_shares(clients.values())
        for key, client in clients.items():
            if client.compute_time or (client.memory_bytes or 0) >= HOLDER_BYTES:
                before = self._before.get(key)
                busy = client.busy_percent(before, now - self._read_at) if before else None
                busy = busy and min(100.0, busy / shares[client.address])
                process = GpuProcess(openings[key].pid, client.memory_bytes, busy, graphics=client.only_draws)
                by_address.setdefault(client.address, []).append(process)
        self._before, self._read_at = clients, now
        return {address: _usage(_by_pid(processes)) for address, processes in by_address.items()}


def _tile_shares(clients: Iterable[Client]) -> dict[str, float]:
    """By PCI address, the share of a GPU's tiles that is in use. A spare tile's engines are not waiting."""
    tiles: dict[str, int] = {}
    in_use: dict[str, set[int]] = {}
    for client in clients:
        tiles[client.address] = len(client.tile_bytes)
        own = {tile for tile, size in enumerate(client.tile_bytes) if size >= HOLDER_BYTES}
        in_use.setdefault(client.address, set()).update(own)
    return {
        address: len(used) / max(tiles[address], len(used)) if used else 1.0
        for address, used in in_use.items()
    }


def _by_pid(clients: list[GpuProcess]) -> Mapping[int, list[GpuProcess]]:
    return {client.pid: [other for other in clients if other.pid == client.pid] for client in clients}


def _usage(clients: Mapping[int, list[GpuProcess]]) -> Usage:
    processes = tuple(
        GpuProcess(pid, _memory(own), _busy(own), graphics=all(client.graphics for client in own))
        for pid, own in clients.items()
    )
    # A display server's idleness says nothing of what other users compute.
    computing = [process for process in processes if not process.graphics]
    return Usage(processes, _busy(computing), _memory(processes))


def _busy(parts: Iterable[GpuProcess]) -> float | None:
    percents = [part.sm_percent for part in parts]
    if not percents or None in percents:
        return None
    return round(min(100.0, sum(percent or 0.0 for percent in percents)), 1)


def _memory(parts: Iterable[GpuProcess]) -> int | None:
    sizes = [part.memory_bytes for part in parts if part.memory_bytes is not None]
    return sum(sizes) if sizes else None
