"""amd-smi's JSON. ROCm 6 prints a list with an entry for each GPU, and ROCm 7 wraps some in `gpu_data`."""

from collections import Counter
from typing import Any

from msgspec.structs import replace

from perfmon.parsers.rocm_smi import SHARED_POWER_NOTE, amd_id, told_apart
from perfmon.parsers.values import amount, field, number, pci_address, percentage, process_id, words
from perfmon.samples.devices import Gpu, GpuProcess, Gpus
from perfmon.units import MIB

_FIGURE_GROUPS = {"usage", "power", "mem_usage", "gfx", "gfx_activity", "vram_used"}
_BYTES = {"B": 1, "KB": 1 << 10, "MB": MIB, "GB": 1 << 30}  # its MB are MiB


def _entries(document: object) -> dict[int, dict[str, Any]]:
    """By each GPU's number."""
    listed = document.get("gpu_data", [document]) if isinstance(document, dict) else document
    entries = {}
    for entry in listed if isinstance(listed, list) else ():
        index = amount(field(entry, "gpu"))
        if index is not None:
            entries[index] = entry
    return dict(sorted(entries.items()))


def _figure(entry: object, *paths: str) -> object:
    """The first of those that is there. Since 6.1 it is a value with a unit, but either may be "N/A"."""
    for path in paths:
        found = field(entry, *path.split("."))
        value = found.get("value") if isinstance(found, dict) else found
        if number(value) is not None:
            return value
    return None


def _size(entry: object, usual_unit: str, *paths: str) -> int | None:
    for path in paths:
        unit = _BYTES.get(str(field(entry, *path.split("."), "unit") or usual_unit))
        size = amount(_figure(entry, path), unit) if unit else None
        if size is not None:
            return size
    return None


def parse_identities(document: object) -> Gpus | None:
    """From `static`. None if it lists no GPU."""
    entries = _entries(document)
    gpus = []
    for index, entry in entries.items():
        address = pci_address(field(entry, "bus", "bdf"))
        gpu_id = amd_id(words(field(entry, "asic", "asic_serial")), address, index)
        name = words(field(entry, "asic", "market_name")) or ""
        gpus.append(Gpu(gpu_id, index, None if name.startswith("0x") else name or None, "amd", address))
    versions = (
        field(entry, "driver", key) for entry in entries.values() for key in ("version", "driver_version")
    )
    return Gpus(tuple(gpus), next(filter(None, map(words, versions)), None)) if gpus else None


def parse_metrics(document: object, identities: Gpus | None = None) -> Gpus | None:
    """From `metric` or `monitor`. None if it has figures for no GPU. Processes are left unknown."""
    known = {gpu.index: gpu for gpu in identities.gpus} if identities else {}
    gpus = told_apart(
        _with_figures(known.get(index) or Gpu(amd_id(None, None, index), index, vendor="amd"), entry)
        for index, entry in _entries(document).items()
        if _FIGURE_GROUPS & entry.keys()
    )
    return Gpus(gpus, identities.driver if identities else None) if gpus else None


def _with_figures(gpu: Gpu, entry: object) -> Gpu:
    busy = percentage(_figure(entry, "usage.gfx_activity", "gfx_activity", "gfx"))
    watts = number(_figure(entry, "power.socket_power", "power.average_socket_power", "power_usage"))
    note = SHARED_POWER_NOTE if watts == 0 else None
    return replace(
        gpu,
        note="amd-smi gives no utilisation for it" if busy is None else note,
        sm_percent=busy,
        memory_busy_percent=percentage(_figure(entry, "usage.umc_activity")),
        memory_used_bytes=_size(entry, "MB", "mem_usage.used_vram", "vram_used"),
        memory_total_bytes=_size(entry, "MB", "mem_usage.total_vram", "vram_total"),
        power_watts=watts or None,
        temperature_celsius=number(_figure(entry, "temperature.edge", "temperature.hotspot")),
        sm_clock_mhz=amount(_figure(entry, "clock.gfx_0.clk")),
        max_sm_clock_mhz=amount(_figure(entry, "clock.gfx_0.max_clk")),
        memory_clock_mhz=amount(_figure(entry, "clock.mem_0.clk")),
    )


def parse_error_counts(document: object) -> dict[int, int]:
    """From `metric --ecc`: each GPU's uncorrected errors, by its number, where it counts them."""
    entries = _entries(document).items()
    counts = ((index, amount(_figure(entry, "ecc.total_uncorrectable_count"))) for index, entry in entries)
    return {index: count for index, count in counts if count is not None}


def parse_process_lists(document: object) -> dict[int, tuple[GpuProcess, ...]] | None:
    """From `process`, by each GPU's number. None if it has no list."""
    lists = {
        index: tuple(filter(None, map(_process, entry["process_list"])))
        for index, entry in _entries(document).items()
        if isinstance(entry.get("process_list"), list)
    }
    # Some versions repeat a process's total under every GPU, so its memory on each is then unknown.
    times = Counter(process for processes in lists.values() for process in processes)
    return {
        index: tuple(replace(each, memory_bytes=None) if times[each] > 1 else each for each in processes)
        for index, processes in lists.items()
    } or None


def _process(item: object) -> GpuProcess | None:
    info = field(item, "process_info")  # a sentence, where the GPU has no process
    pid = process_id(field(info, "pid"))
    if pid is None:
        return None
    return GpuProcess(
        pid, _size(info, "B", "memory_usage.vram_mem", "mem_usage"), name=words(field(info, "name"))
    )
