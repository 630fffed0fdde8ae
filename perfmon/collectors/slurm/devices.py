"""Turns Slurm's numbers for a job's GPUs and cores into the devices and cores themselves.

Slurm's GPU numbers are places in its own list, NVML renumbers what a cgroup lets it see, and
CUDA_VISIBLE_DEVICES counts from 0 in every job. So no number is ever compared with a GPU's index.
"""

import os
import re
from collections.abc import Collection, Sequence
from functools import cache

from perfmon.collectors.jobs.gpus import certain_gpus, known_gpus
from perfmon.collectors.jobs.members import allowed_cores
from perfmon.collectors.system import procfs
from perfmon.parsers.slurm import Share
from perfmon.parsers.values import pci_address
from perfmon.samples.devices import DeviceStatus, Gpu
from perfmon.units import format_ranges, parse_ranges


def job_gpus(
    share: Share | None,
    visible: Sequence[Gpu],
    pids: Collection[int],
    named: Collection[str],
    *,
    fenced_elsewhere: bool,
    root: str = "",
) -> tuple[str, ...] | None:
    """The job's GPUs, or None where they cannot be told.

    `named` are the entries of its CUDA_VISIBLE_DEVICES. `fenced_elsewhere` says that perfmon is inside
    another job, and may see only that job's GPUs.
    """
    certain = certain_gpus(share.gpu_count if share else None, visible, pids, named, fenced_elsewhere)
    if certain is not None or share is None:
        return certain
    known = known_gpus(visible, pids, named)
    if any(gpu.status == DeviceStatus.MIG for gpu in visible):  # Slurm's list is then one of instances
        return tuple(sorted(known)) or None
    ids = {gpu.pci_address: gpu.id for gpu in visible}
    readings = {
        frozenset(ids.get(order[place], order[place]) for place in share.gpu_places)
        for order in _orders(() if fenced_elsewhere else visible, root)
        if share.gpu_places and max(share.gpu_places) < len(order)
    }
    possible = [reading for reading in readings if known <= reading]
    return tuple(sorted(possible[0])) if len(possible) == 1 else None


def _orders(whole_node: Sequence[Gpu], root: str) -> list[list[str]]:
    """The node's PCI addresses in both orders that Slurm may list them: by address, and by device file."""
    minors = _nvidia_minors(root)
    if not minors:
        addresses = [gpu.pci_address for gpu in whole_node if gpu.pci_address]
        if len(set(addresses)) < len(whole_node):
            return []
        render_minors = _render_minors(root)
        minors = {address: render_minors.get(address, 0) for address in sorted(addresses)}
    return [sorted(minors), sorted(minors, key=minors.__getitem__)]


@cache
def _nvidia_minors(root: str) -> dict[str, int]:
    """The driver lists every GPU here, whatever a cgroup hides."""
    folder = f"{root}/proc/driver/nvidia/gpus"
    minors = {}
    for name in procfs.list_folder(folder):
        minor = re.search(
            r"^Device Minor:\s*([0-9]+)", procfs.read_text(f"{folder}/{name}/information"), re.M
        )
        if minor and (address := pci_address(name)):
            minors[address] = int(minor[1])
    return minors


@cache
def _render_minors(root: str) -> dict[str, int]:
    folder = f"{root}/sys/class/drm"
    minors = {}
    for name in procfs.list_folder(folder):
        device = os.path.basename(os.path.realpath(f"{folder}/{name}/device"))
        if re.fullmatch("renderD[0-9]+", name) and (address := pci_address(device)):
            minors[address] = int(name.removeprefix("renderD"))
    return minors


def job_cores(share: Share, pids: Collection[int], root: str = "") -> str | None:
    """For lack of a cpuset."""
    allowed = allowed_cores(pids)
    if len(allowed) == len(share.cpu_ids):
        return format_ranges(allowed) or None
    cores = _cores_in_slurm_order(root)
    if not share.cpu_ids or max(share.cpu_ids) >= len(cores):
        return None
    return format_ranges(cores[number] for number in share.cpu_ids)


@cache
def _cores_in_slurm_order(root: str) -> list[int]:
    """Slurm counts socket by socket and core by core, so a core's threads have consecutive numbers."""
    folder = f"{root}/sys/devices/system/cpu"

    def place(core: int) -> tuple[int, int, int]:
        socket = procfs.read_int(f"{folder}/cpu{core}/topology/physical_package_id")
        siblings = parse_ranges(procfs.read_text(f"{folder}/cpu{core}/topology/thread_siblings_list"))
        return socket or 0, min(siblings, default=core), core

    return sorted(parse_ranges(procfs.read_text(f"{folder}/online")), key=place)
