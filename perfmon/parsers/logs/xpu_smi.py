"""`xpu-smi dump` and `xpu-smi stats -j`."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from perfmon.parsers import xpu_smi
from perfmon.parsers.logs.columns import IGNORED
from perfmon.parsers.logs.gpu_table import GpuTable, Table
from perfmon.parsers.logs.json_log import JsonLog
from perfmon.parsers.logs.layout import MEMORY_SHARE
from perfmon.parsers.values import amount
from perfmon.parsers.xpu_smi import MOST_TILES
from perfmon.samples.devices import Gpu

TILE = "tileid"
_FIELDS = {
    "DEVICE": "index",
    "GPU_UTILIZATION": "utilization.gpu",
    "POWER": "power.draw",
    "GPU_FREQUENCY": "clocks.sm",
    "GPU_CORE_TEMPERATURE": "temperature.gpu",
    "MEMORY_BANDWIDTH": "utilization.memory",
    "MEMORY_USED": "memory.used",
    "MEMORY_UTILIZATION": MEMORY_SHARE,
}


class XpuDump(GpuTable):
    tool = "xpu-smi"
    vendor = "intel"

    def column(self, heading: str) -> str:
        name = heading.strip().lower()
        if name in ("timestamp", TILE, ""):
            return name
        return _FIELDS.get(xpu_smi.HEADINGS.get(name, ""), IGNORED)

    def is_header(self, fields: Sequence[str], text: str) -> bool:
        return "index" in fields and not set(fields) <= {"index", "timestamp", TILE, IGNORED}

    def cells(self, text: str, table: Table) -> list[str]:
        """With `-t` a row is about a tile. It is then numbered as Level Zero's flat hierarchy has it."""
        cells, fields = super().cells(text, table), table.layout.fields
        if TILE not in fields or len(cells) < len(fields):
            return cells
        device, tile = (amount(cells[fields.index(name)]) for name in ("index", TILE))
        if device is None or tile is None:
            return cells
        self.log.notes.remark(f"each tile is shown as a GPU, numbered {MOST_TILES} × its device + its tile")
        cells[fields.index("index")] = str(MOST_TILES * device + tile)
        return cells

    def completed(self, gpu: Gpu) -> Gpu:
        if self._table and TILE in self._table.layout.fields:
            gpu = replace(gpu, device_index=gpu.index // MOST_TILES)
        return replace(gpu, note=xpu_smi.WITHHELD_NOTE) if gpu.sm_percent is None else gpu


class XpuStats(JsonLog):
    """Each document is about one GPU."""

    tool = "xpu-smi"

    def read_document(self, document: Any) -> bool:
        gpu = xpu_smi.parse_stats(document)
        if gpu:
            self.log.add(self._line, gpu)
        return gpu is not None
