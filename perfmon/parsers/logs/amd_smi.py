"""amd-smi's `metric` and `monitor`, as JSON or CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from perfmon.parsers import amd_smi
from perfmon.parsers.logs.base import NodeLog
from perfmon.parsers.logs.columns import IGNORED, squashed
from perfmon.parsers.logs.gpu_table import GpuTable
from perfmon.parsers.logs.json_log import JsonLog
from perfmon.parsers.nvidia_smi import FIGURES
from perfmon.parsers.values import field, items
from perfmon.samples.devices import GpuProcess, Gpus

_COLUMNS = {
    "timestamp": "timestamp",
    "gpu": "index",
    "gfx_activity": "utilization.gpu",
    "gfx": "utilization.gpu",
    "umc_activity": "utilization.memory",
    "used_vram": "memory.used",
    "vram_used": "memory.used",
    "total_vram": "memory.total",
    "vram_total": "memory.total",
    "socket_power": "power.draw",
    "power_usage": "power.draw",
    "hotspot": "temperature.gpu",
    "hotspot_temperature": "temperature.gpu",
    "gfx_0_clk": "clocks.sm",
    "gfx_clk": "clocks.sm",
    "gfx_clock": "clocks.sm",
    "gfx_0_max_clk": "clocks.max.sm",
    "mem_0_clk": "clocks.mem",
}
_SQUASHED = {squashed(heading): name for heading, name in _COLUMNS.items()}
_OWN_WORDS = ("gfx", "socketpower", "visiblevram")  # the other headings could be anyone's


class AmdSmiCsv(GpuTable):
    tool = "amd-smi"
    vendor = "amd"

    def column(self, heading: str) -> str:
        """It has some 150 other columns."""
        return _SQUASHED.get(squashed(heading), IGNORED) if heading else ""

    def is_header(self, fields: Sequence[str], text: str) -> bool:
        has_figures = "index" in fields and not FIGURES.isdisjoint(fields)
        return has_figures and any(word in squashed(text) for word in _OWN_WORDS)


class AmdSmiJson(JsonLog):
    """What `static` and `process` printed in the same log applies to the readings that follow it."""

    tool = "amd-smi"

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._identities: Gpus | None = None
        self._lists: dict[int, tuple[GpuProcess, ...]] = {}

    def read_document(self, document: Any) -> bool:
        found = False
        for answer in _answers(document):
            if lists := amd_smi.parse_process_lists(answer):
                self._lists, found = lists, True
            if field(answer[0], "asic"):
                self._identities, found = amd_smi.parse_identities(answer), True
            if reading := amd_smi.parse_metrics(answer, self._identities):
                gpus = tuple(replace(gpu, processes=self._lists.get(gpu.index)) for gpu in reading.gpus)
                self.add(replace(reading, gpus=gpus), self.time_in(answer[0]))
                found = True
        if found:
            self.log.notes.no_rows = "it is amd-smi's, but has no figures; save `amd-smi metric --json`"
        return found


def _answers(document: object) -> Iterator[list[object]]:
    """Each interval's entries. Watch mode can write them all in one list, and `jq -s` a list of answers."""
    answer: dict[str, object] = {}
    for part in document if isinstance(document, list) else [document]:
        for entry in part if isinstance(part, list) else items(part, "gpu_data") or [part]:
            gpu = field(entry, "gpu")
            if str(gpu) in answer:
                yield list(answer.values())
                answer = {}
            if gpu is not None:
                answer[str(gpu)] = entry
    if answer:
        yield list(answer.values())
