"""xpu-smi's `discovery`, `dump`, `stats` and `ps`, for Intel's data centre GPUs."""

import re
from collections.abc import Mapping

from perfmon.parsers.values import amount, field, items, number, pci_address, percentage, process_id, words
from perfmon.samples.devices import Gpu, GpuProcess
from perfmon.units import MIB

WITHHELD_NOTE = "xpu-smi gives utilisation only to root, or with CAP_PERFMON"
MOST_TILES = 2  # on a Max 1550

# Each heading of `dump`, in lower case, with the name that `stats` has for the same figure.
HEADINGS = {
    "deviceid": "DEVICE",
    "tileid": "TILE",
    "gpu utilization (%)": "GPU_UTILIZATION",
    "average % utilization of all gpu engines": "GPU_UTILIZATION",  # since 1.3
    "gpu power (w)": "POWER",
    "gpu frequency (mhz)": "GPU_FREQUENCY",
    "gpu core temperature (celsius degree)": "GPU_CORE_TEMPERATURE",
    "gpu memory utilization (%)": "MEMORY_UTILIZATION",
    "gpu memory bandwidth utilization (%)": "MEMORY_BANDWIDTH",
    "gpu memory used (mib)": "MEMORY_USED",
}
# The share of memory in use has two decimals, so from here on it gives the total to within 1%.
LEAST_TELLING_PERCENT = 0.5

_PS_ROW = re.compile(r"\s*([0-9]{1,8})\s+(\S.{0,255}?)\s+([0-9]{1,4})\s+[0-9]{1,15}\s+([0-9]{1,15})\s*")

Figures = Mapping[str, object]  # by the names of `stats`, without their XPUM_STATS_


def intel_gpu(index: int, address: str | None = None, name: str | None = None) -> Gpu:
    """Its id is the same whichever source reads it."""
    return Gpu(f"intel-{address or index}", index, name, "intel", address)


def parse_discovery(document: object) -> list[Gpu] | None:
    """From `discovery -j`. None if it has no list of devices."""
    if not isinstance(field(document, "device_list"), list):
        return None
    return [
        intel_gpu(index, pci_address(field(device, "pci_bdf_address")), words(field(device, "device_name")))
        for device in items(document, "device_list")
        if (index := amount(field(device, "device_id"))) is not None
    ]


def parse_dump_header(line: str) -> list[str] | None:
    """The figure in each column, or "" for one that perfmon does not use."""
    names = [HEADINGS.get(cell.strip().lower(), "") for cell in line.split(",")]
    return names if "DEVICE" in names else None


def parse_dump_row(header: list[str], line: str) -> Gpu | None:
    cells = line.split(",")
    figures = dict(zip(header, map(str.strip, cells), strict=False))
    index = amount(figures.get("DEVICE"))
    return _gpu(index, figures) if index is not None and len(cells) == len(header) else None


def parse_stats(document: object) -> Gpu | None:
    """From `stats -d N -j`."""
    index = amount(field(document, "device_id"))
    figures = {
        str(field(entry, "metrics_type")).removeprefix("XPUM_STATS_"): field(entry, "value")
        for entry in items(document, "device_level")
    }
    return _gpu(index, figures) if index is not None and figures else None


def _gpu(index: int, figures: Figures) -> Gpu:
    busy, used = percentage(figures.get("GPU_UTILIZATION")), number(figures.get("MEMORY_USED"))
    used_percent, megahertz = (
        percentage(figures.get("MEMORY_UTILIZATION")),
        number(figures.get("GPU_FREQUENCY")),
    )
    total = None
    if used and used_percent and used_percent >= LEAST_TELLING_PERCENT:
        total = amount(round(100 * used / used_percent), MIB)
    return Gpu(
        intel_gpu(index).id,
        index,
        vendor="intel",
        note=WITHHELD_NOTE if busy is None else None,
        sm_percent=busy,
        memory_busy_percent=percentage(figures.get("MEMORY_BANDWIDTH")),
        memory_used_bytes=amount(used, MIB),
        memory_used_percent=used_percent,
        memory_total_bytes=total,
        power_watts=number(figures.get("POWER")),
        temperature_celsius=number(figures.get("GPU_CORE_TEMPERATURE")),
        sm_clock_mhz=amount(megahertz),
    )


def parse_ps(text: str) -> dict[int, list[GpuProcess]] | None:
    """Whoever has each device open, by its number. The tool lists itself. None if there is no header."""
    if "deviceid" not in text.lower():
        return None
    lists: dict[int, list[GpuProcess]] = {}
    for row in filter(None, map(_PS_ROW.fullmatch, text.splitlines())):
        if pid := process_id(row[1]):
            lists.setdefault(int(row[3]), []).append(GpuProcess(pid, amount(row[4], 1024), name=row[2]))
    return lists
