"""Which processes use which AMD GPU, from the compute driver's files under /sys/class/kfd/kfd."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from perfmon.collectors.amd.amdgpu_files import read_value
from perfmon.collectors.gpus.readings import ProcessLists
from perfmon.parsers.values import amount
from perfmon.samples.devices import GpuProcess

REFRESH_SECONDS = 4.9  # a process's files are many, so they are read less often than the list of processes


class Kfd:
    def __init__(self, folder: Path, addresses: Collection[str | None]) -> None:
        self._folder, self._known_addresses = folder, addresses
        self._addresses: dict[str, str] = {}  # by KFD's own ID for a GPU or a partition of one
        self._held: dict[int, dict[str, int | None]] = {}  # each process's bytes by PCI address
        self._due = 0.0

    def processes(self) -> ProcessLists:
        """By PCI address. A GPU is left out if its processes are unknown, as another job's are."""
        try:
            pids = sorted(int(name) for name in os.listdir(self._folder / "proc") if name.isdecimal())
        except OSError:
            return {}
        if time.monotonic() >= self._due:
            self._due, self._held = time.monotonic() + REFRESH_SECONDS, {}
            self._addresses = self._addresses or self._read_nodes()
        self._held = {pid: self._held[pid] if pid in self._held else self._read_process(pid) for pid in pids}
        return {
            address: tuple(
                GpuProcess(pid, held[address]) for pid, held in self._held.items() if address in held
            )
            for address in self._addresses.values()
        }

    def _read_nodes(self) -> dict[str, str]:
        addresses = {}
        for node in self._folder.glob("topology/nodes/*"):
            properties = dict(
                line.partition(" ")[::2] for line in read_value(node / "properties").splitlines()
            )
            gpu_id, location = read_value(node / "gpu_id"), amount(properties.get("location_id"))
            if location is None or not amount(gpu_id):  # a CPU
                continue
            slot = f"{amount(properties.get('domain')) or 0:04x}:{location >> 8:02x}:{location >> 3 & 31:02x}"
            exact = f"{slot}.{location & 7}"  # a partition has its number where the PCI function would be
            addresses[gpu_id] = exact if exact in self._known_addresses else f"{slot}.0"
        return addresses

    def _read_process(self, pid: int) -> dict[str, int | None]:
        """Every process has a memory file for every GPU, so it is a queue that marks one as used."""
        folder = f"{self._folder}/proc/{pid}"
        try:
            used = {read_value(f"{folder}/queues/{queue}/gpuid") for queue in os.listdir(f"{folder}/queues")}
        except OSError:
            used = {gpu_id for gpu_id in self._addresses if amount(read_value(f"{folder}/vram_{gpu_id}"))}
        held: dict[str, int | None] = {}
        for gpu_id in used & self._addresses.keys():
            address, memory = self._addresses[gpu_id], amount(read_value(f"{folder}/vram_{gpu_id}"))
            held[address] = None if memory is None else memory + (held.get(address) or 0)
        return held
