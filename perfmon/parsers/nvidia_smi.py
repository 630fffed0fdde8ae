"""The CSV of `nvidia-smi --query-gpu` and `--query-compute-apps`, with or without units."""

import re
from collections.abc import Mapping, Sequence

from perfmon.parsers.nvidia import MIG_NOTE, clock_reasons
from perfmon.parsers.values import amount, number, pci_address, percentage, process_id, words
from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess
from perfmon.units import MIB

# Other names that a query may use for a field, and the long ones that the header shows.
ALIASES = {
    "gpu_uuid": "uuid",
    "gpu_name": "name",
    "gpu_bus_id": "pci.bus_id",
    "kmd_version": "driver_version",
    "used_memory": "used_gpu_memory",
    "clocks.current.sm": "clocks.sm",
    "clocks.current.memory": "clocks.mem",
    "clocks_event_reasons.active": "clocks_throttle_reasons.active",
}
POWER = ("power.draw", "power.draw.average", "power.draw.instant")
FIGURES = frozenset({"utilization.gpu", "utilization.memory", "memory.used", "temperature.gpu", *POWER})
LOST = ("gpu is lost", "requires reset", "unknown error")

Row = Mapping[str, str]


def field_name(heading: str) -> str:
    """`Power.Draw [W]` is `power.draw`."""
    name = heading.partition("[")[0].strip().lower()
    return ALIASES.get(name, name)


def parse_row(fields: Sequence[str], line: str) -> Row | None:
    """A line as the tool prints it, by position, since it renames some fields in its header."""
    cells = line.split(",")
    return dict(zip(fields, map(str.strip, cells), strict=True)) if len(cells) == len(fields) else None


def parse_gpu(row: Row, position: int = 0) -> Gpu:
    """`position` stands for the index in a query that has none."""
    index = amount(row.get("index"))
    index = position if index is None else index
    address = pci_address(row.get("pci.bus_id"))
    sm_percent = percentage(row.get("utilization.gpu"))
    status, note = DeviceStatus.OK, None
    if sm_percent is None:
        said = row.get("utilization.gpu", "").strip("[] ")
        if any(phrase in said.lower() for phrase in LOST):
            status, note = DeviceStatus.LOST, said
        elif row.get("mig.mode.current", "").strip().lower() == "enabled":
            status, note = DeviceStatus.MIG, MIG_NOTE
    mask = re.fullmatch(r"0x[0-9a-f]{1,16}", row.get("clocks_throttle_reasons.active", "").strip().lower())
    return Gpu(
        words(row.get("uuid")) or f"nvidia-{index}",
        index,
        name=words(row.get("name")),
        pci_address=address,
        status=status,
        note=note,
        sm_percent=sm_percent,
        memory_busy_percent=percentage(row.get("utilization.memory")),
        memory_used_bytes=amount(row.get("memory.used"), MIB),
        memory_total_bytes=amount(row.get("memory.total"), MIB),
        memory_reserved_bytes=amount(row.get("memory.reserved"), MIB),
        power_watts=_first_number(row, POWER),
        power_limit_watts=_first_number(row, ("enforced.power.limit", "power.limit")),
        temperature_celsius=number(row.get("temperature.gpu")),
        sm_clock_mhz=amount(row.get("clocks.sm")),
        max_sm_clock_mhz=amount(row.get("clocks.max.sm")),
        memory_clock_mhz=amount(row.get("clocks.mem")),
        clock_reasons=clock_reasons(int(mask[0], 16)) if mask else (),
    )


def _first_number(row: Row, fields: Sequence[str]) -> float | None:
    return next((value for field in fields if (value := number(row.get(field))) is not None), None)


def parse_compute_apps(text: str) -> dict[str, tuple[GpuProcess, ...]] | None:
    """The processes by their GPU's UUID, or None if this is no such list."""
    header, *lines = text.strip().splitlines() or [""]
    fields = [field_name(heading) for heading in header.split(",")]
    if not {"uuid", "pid", "process_name"} <= set(fields):
        return None
    name_at = fields.index("process_name")
    lists: dict[str, tuple[GpuProcess, ...]] = {}
    for line in lines:
        cells = line.split(",")
        name_end = name_at + 1 + len(cells) - len(fields)  # a name may hold commas, and is not quoted
        if name_end <= name_at:
            continue
        cells[name_at:name_end] = [",".join(cells[name_at:name_end])]
        row = dict(zip(fields, map(str.strip, cells), strict=True))
        if pid := process_id(row["pid"]):
            process = GpuProcess(
                pid, amount(row.get("used_gpu_memory"), MIB), name=words(row["process_name"])
            )
            lists[row["uuid"]] = (*lists.get(row["uuid"], ()), process)
    return lists


def parse_field_help(text: str) -> frozenset[str]:
    """The field names that `--help-query-gpu` offers."""
    headings = (line for line in text.splitlines() if line.startswith('"'))
    return frozenset(name for line in headings for name in re.findall(r'"([\w.]+)"', line))
