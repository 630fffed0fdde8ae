"""hl-smi's CSV and its table of processes, for Intel Gaudi."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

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
    cards = ((amount(row.get("index", place)), row) for place, row in enumerate(rows))
    gpus = tuple(with_vacancy(_card(index, row)) for index, row in cards if index is not None)
    return Gpus(gpus, words(rows[0].get("driver_version"))) if gpus else None


def _card(index: int, row: Mapping[str, str]) -> Gpu:
    address = pci_address(row.get("bus_id"))
    return Gpu(
        words(row.get("uuid")) or f"gaudi-{address or index}",
        index,
        words(row.get("name")),
        "gaudi",
        address,
        sm_percent=percentage(row.get("utilization.aip")),
        memory_used_bytes=amount(row.get("memory.used"), MIB),
        memory_total_bytes=amount(row.get("memory.total"), MIB),
        power_watts=number(row.get("power.draw")),
        temperature_celsius=number(row.get("temperature.aip")),
    )


def with_vacancy(card: Gpu) -> Gpu:
    """With no processes, if its memory shows that nobody holds it."""
    if card.memory_used_bytes is None or card.memory_used_bytes > IDLE_MEMORY_BYTES:
        return card
    return replace(card, processes=(), vacant=True)


def parse_process_table(text: str) -> dict[int, tuple[GpuProcess, ...]]:
    """From plain `hl-smi`, by card. It hides other users' processes, so a card may be missing."""
    lists: dict[int, tuple[GpuProcess, ...]] = {}
    for row in _PROCESS_ROW.finditer(text.partition("Compute Processes")[2]):
        if pid := process_id(row[2]):
            process = GpuProcess(pid, amount(row[4], MIB), name=words(row[3]))
            lists[int(row[1])] = (*lists.get(int(row[1]), ()), process)
    return lists
