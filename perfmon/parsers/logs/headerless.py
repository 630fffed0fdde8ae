"""Guesses the columns of nvidia-smi's CSV that was saved with no header."""

import re
from collections.abc import Sequence

from perfmon.parsers.logs.columns import IGNORED, UNKNOWN
from perfmon.parsers.timestamps import parse_time
from perfmon.parsers.values import number, pci_address

NVIDIA_TIMESTAMP = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d")
_WITH_UNIT = re.compile(r"\d[\d.,]* ?(%|MiB|W|MHz)", re.IGNORECASE)
# Hosts are often named after their GPUs, so a name with no space in it must be all model.
_GPU_NAME = re.compile(
    r"(?=.* ).*\b(NVIDIA|Tesla|GeForce|Quadro|TITAN|RTX|GRID|[ABHLTV]\d{1,3})\b.*"
    r"|[ABHLTV]\d{1,3}(-(SXM|PCIE|PG)[\w-]*)?"
)
_HOST_NAME = re.compile(r"[A-Za-z][\w.-]*")
_OTHER_VALUE = re.compile(r"[\d.]*|P\d+|0x\w+|\[.*\]|N/A|(En|Dis)abled|(Not )?Active|Default|Yes|No|\d+ C")


def guess_columns(cells: Sequence[str]) -> list[str] | None:
    """The fields of a row with no header, judged by its units. None if it is no row of nvidia-smi's."""
    units = [found[1].lower() if (found := _WITH_UNIT.fullmatch(cell)) else None for cell in cells]
    if not {"%", "mib", "w"}.intersection(units):
        return None
    first_figure = next(at for at, unit in enumerate(units) if unit)
    fields = [IGNORED if units[at] else _guess_label(cell, at, first_figure) for at, cell in enumerate(cells)]
    if UNKNOWN in fields and not NVIDIA_TIMESTAMP.match(cells[0]):
        return None  # more likely a job's own line
    if len(set(units) - {None}) < 2 and {"timestamp", "index"}.isdisjoint(fields):
        return None
    fields = [IGNORED if field == UNKNOWN else field for field in fields]

    def having(unit: str) -> list[int]:
        return [at for at, found in enumerate(units) if found == unit]

    def by_size(unit: str) -> list[int]:
        return sorted(having(unit), key=lambda at: number(cells[at]) or 0)

    # Of three amounts of memory, the free and the used one cannot be told apart.
    memory = by_size("mib")
    memory_fields = ["memory.used", "memory.total"]
    if len(memory) > 2:
        memory, memory_fields = memory[-1:], ["memory.total"]
    for places, names in (
        (having("%"), ["utilization.gpu", "utilization.memory"]),
        (memory, memory_fields),
        (by_size("w"), ["power.draw", "power.limit"]),
    ):
        for at, name in zip(places, names, strict=False):
            fields[at] = name
    return fields


def _guess_label(cell: str, at: int, first_figure: int) -> str:
    if cell == "0" and at < min(first_figure, 4):  # the first row is that of the first GPU
        return "index"
    if cell.startswith("GPU-"):
        return "uuid"
    if pci_address(cell):
        return "pci.bus_id"
    if _GPU_NAME.fullmatch(cell):
        return "name"
    if (":" in cell or at == 0) and cell[:1].isdigit() and parse_time(cell) is not None:
        return "timestamp"
    if _OTHER_VALUE.fullmatch(cell):
        return IGNORED
    return "host" if at < min(first_figure, 2) and _HOST_NAME.fullmatch(cell) else UNKNOWN
