"""hl-smi's CSV and its table of processes, for Intel Gaudi."""

import re
from collections.abc import Mapping

from perfmon.parsers.values import amount, number, pci_address, percentage, process_id, words
from perfmon.samples.devices import Gpu, GpuProcess, Gpus
from perfmon.units import GIB, MIB

# A card that nobody holds has 512 to 768 MiB in use, and the first generation then reads 12 to 15% busy.
IDLE_MEMORY_BYTES = GIB

_PROCESS_ROW = re.compile(r"\|\s+([0-9]{1,4})\s+([0-9]{1,8})\s+\S+\s+(\S.{0,255}?)\s+(\S+)\s+\|")


def parse_query(text: str) -> Gpus | None:
    """The CSV of `-Q`, with its header, and with or without units. None if it lists no card."""
    header: list[str] = []
    rows = []
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if "utilization.aip" in line:
            header = [cell.partition(" ")[0] for cell in cells]
        elif len(cells) == len(header) > 1:
            rows.append(dict(zip(header, cells, strict=True)))
    indexes = (amount(row.get("index", place)) for place, row in enumerate(rows))
    gpus = tuple(
        parse_card(index, row) for index, row in zip(indexes, rows, strict=True) if index is not None
    )
    return Gpus(gpus, words(rows[0].get("driver_version"))) if gpus else None


def parse_card(index: int, row: Mapping[str, str]) -> Gpu:
    """Its processes are none if its memory shows that nobody holds it, and otherwise unknown."""
    address, used = pci_address(row.get("bus_id")), amount(row.get("memory.used"), MIB)
    vacant = used is not None and used <= IDLE_MEMORY_BYTES
    return Gpu(
        words(row.get("uuid")) or f"gaudi-{address or index}",
        index,
        words(row.get("name")),
        "gaudi",
        address,
        sm_percent=percentage(row.get("utilization.aip")),
        memory_used_bytes=used,
        memory_total_bytes=amount(row.get("memory.total"), MIB),
        power_watts=number(row.get("power.draw")),
        temperature_celsius=number(row.get("temperature.aip")),
        processes=() if vacant else None,
        vacant=vacant,
    )


def parse_process_table(text: str) -> dict[int, tuple[GpuProcess, ...]]:
    """From plain `hl-smi`, by card. It hides other users' processes, so a card may be missing."""
    lists: dict[int, tuple[GpuProcess, ...]] = {}
    for row in _PROCESS_ROW.finditer(text.partition("Compute Processes")[2]):
        if pid := process_id(row[2]):
            process = GpuProcess(pid, amount(row[4], MIB), name=words(row[3]))
            lists[int(row[1])] = (*lists.get(int(row[1]), ()), process)
    return lists
