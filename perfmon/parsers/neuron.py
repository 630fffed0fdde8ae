"""The JSON of neuron-monitor and neuron-ls, for AWS Trainium and Inferentia.

A process holds NeuronCores, and not whole devices, so each core is a row. A mean over a device would show a
busy core beside a spare one as half idle.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from perfmon.parsers.values import amount, field, items, number, pci_address, process_id, words
from perfmon.samples.devices import Gpu, GpuProcess, Gpus

LEAST_PERIOD, MOST_PERIOD = 0.1, 86_400.0  # in seconds
MAX_CORES = 1024  # the largest instances have 128


@dataclass(frozen=True)
class _Runtime:
    """One process's part of a report."""

    pid: int
    percents: dict[int, float]  # by core; it lists those that it does not use too, as zero
    core_bytes: dict[int, int]
    total_bytes: int | None
    error: str | None

    def memory_on(self, core: int, held: set[int]) -> int | None:
        if self.core_bytes:
            return self.core_bytes.get(core)
        return self.total_bytes if len(held) == 1 else None


def parse_addresses(document: object) -> dict[int, str]:
    """From `neuron-ls --json-output`: the PCI address of each core's device."""
    addresses: dict[int, str] = {}
    for device in document if isinstance(document, list) else items(document, "devices"):
        bdf = field(device, "bdf")
        address = pci_address(bdf) or pci_address(f"0000:{bdf}")
        cores = map(amount, items(device, "neuroncore_ids"))
        addresses |= {core: address for core in cores if core is not None and address}
    return addresses


def device_count(report: object) -> int | None:
    return amount(field(report, "neuron_hardware_info", "neuron_device_count"))


def report_period(report: object) -> float | None:
    """The seconds since the report before. None for the first, which comes at once."""
    blocks = [field(each, "report", "neuroncore_counters") for each in items(report, "neuron_runtime_data")]
    periods = (
        number(field(block, "period")) for block in [*blocks, field(report, "system_data", "memory_info")]
    )
    return next((period for period in periods if period and LEAST_PERIOD <= period <= MOST_PERIOD), None)


class Reports:
    """Reads neuron-monitor's reports in order. It remembers who has used which core, since none says."""

    def __init__(self, addresses: dict[int, str] | None = None) -> None:
        self._addresses = addresses or {}
        self._held: dict[int, set[int]] = {}  # by PID

    def parse(self, report: object) -> Gpus | None:
        """None for anything but a report that knows of some cores."""
        if not isinstance(report, dict) or "neuron_runtime_data" not in report:
            return None
        runtimes = list(filter(None, map(_runtime, items(report, "neuron_runtime_data"))))
        hardware = report.get("neuron_hardware_info")
        per_device = amount(field(hardware, "neuroncore_per_device_count")) or 0
        listed = [core + 1 for runtime in runtimes for core in runtime.percents]
        count = max([per_device * (device_count(report) or 0), *listed])
        if not 0 < count <= MAX_CORES:
            return None
        self._held = {runtime.pid: self._cores_of(runtime) for runtime in runtimes}
        kind = (words(field(hardware, "neuron_device_type")) or "neuron").capitalize()
        device_bytes = amount(field(hardware, "neuron_device_memory_size"))
        # The cores of a device share its memory, so a core's part is a guide, and no limit.
        core_bytes = device_bytes // per_device if device_bytes and per_device else None
        cores = [self._core(core, kind, core_bytes, runtimes) for core in range(count)]
        if per_device:
            cores = [replace(core, device_index=core.index // per_device) for core in cores]
        return Gpus(tuple(cores))

    def _cores_of(self, runtime: _Runtime) -> set[int]:
        working = {core for core, percent in runtime.percents.items() if percent}
        loaded = {core for core, size in runtime.core_bytes.items() if size}
        return self._held.get(runtime.pid, set()) | working | loaded

    def _core(self, core: int, kind: str, total_bytes: int | None, runtimes: list[_Runtime]) -> Gpu:
        holders = [runtime for runtime in runtimes if core in self._held[runtime.pid]]
        processes = tuple(
            GpuProcess(each.pid, each.memory_on(core, self._held[each.pid])) for each in holders
        )
        sizes = [process.memory_bytes for process in processes if process.memory_bytes is not None]
        percents = [runtime.percents[core] for runtime in runtimes if core in runtime.percents]
        unread = [holder for holder in holders if core not in holder.percents]
        used_bytes = sum(sizes) if sizes else None
        return Gpu(
            f"neuron-core-{core}",
            core,
            f"{kind} NeuronCore",
            "neuron",
            self._addresses.get(core),
            note=f"neuron-monitor: {unread[0].error or 'no utilisation'}" if unread else None,
            sm_percent=round(min(100.0, sum(percents)), 2) if percents and not unread else None,
            memory_used_bytes=used_bytes,
            memory_total_bytes=total_bytes and max(total_bytes, used_bytes or 0),
            processes=processes,
            vacant=not (holders or any(percents)) and not any(runtime.error for runtime in runtimes),
        )


def _runtime(entry: object) -> _Runtime | None:
    pid = process_id(field(entry, "pid"))
    if pid is None:
        return None
    counters = field(entry, "report", "neuroncore_counters")
    error = words(field(counters, "error")) or words(field(entry, "error"))
    percents = {}
    for core, counter in _by_core(field(counters, "neuroncores_in_use")).items():
        percent = number(counter.get("neuroncore_utilization"))
        if percent is not None and percent >= 0 and not error:
            percents[core] = percent
    memory = field(entry, "report", "memory_used", "neuron_runtime_used_bytes")
    parts = _by_core(field(memory, "usage_breakdown", "neuroncore_memory_usage"))
    core_bytes = {core: sum(amount(size) or 0 for size in sizes.values()) for core, sizes in parts.items()}
    total = amount(field(memory, "neuron_device") or field(memory, "device"))
    return _Runtime(pid, percents, core_bytes, total, error and error[:200])


def _by_core(block: object) -> dict[int, dict[str, object]]:
    entries = block.items() if isinstance(block, dict) else ()
    cores = ((amount(key), value) for key, value in entries)
    return {core: value for core, value in cores if core is not None and isinstance(value, dict)}
