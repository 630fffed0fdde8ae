"""AMD GPUs through rocm-smi, for nodes where neither amdgpu's sysfs files nor amd-smi give utilisation."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from perfmon.collectors.amd.stuck_busy import StuckBusyFilter
from perfmon.collectors.base import Absent, Collector, Failed, LatestReadings, Notes, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.gpus.readings import Roster, summary
from perfmon.collectors.system import tools
from perfmon.parsers.rocm_smi import parse_gpus, parse_pid_gpus, parse_processes, with_processes
from perfmon.parsers.values import json_document
from perfmon.samples.devices import Gpus

TOOL = "rocm-smi"
FOLDER = "/opt/rocm/bin"
IDENTITY = ("--showproductname", "--showuniqueid", "--showbus", "--showdriverversion")
FIGURES = (
    *("--showuse", "--showmemuse", "--showmeminfo", "vram", "--showpower", "--showmaxpower"),
    *("--showtemp", "--showclocks", "--showpids"),
)
ENERGY = "--showenergycounter"  # older versions refuse it


async def query(flags: Sequence[str], notes: Notes) -> tuple[Gpus, Any]:
    """The cards, and the whole answer. The tool exits 0 when it fails, so only its output counts."""
    output = await tools.run([tools.find(TOOL, FOLDER), *flags, "--json"], notes)
    document = json_document(output.stdout)
    gpus = parse_gpus(document)
    if gpus:
        return gpus, document
    if "driver not initialized" in (output.stderr + output.stdout).lower():
        raise Absent("rocm-smi finds no amdgpu driver")
    raise tools.not_understood(output, notes)


class RocmSmiCollector(Collector):
    name = TOOL
    finds_accelerators = True
    every = 1.0  # it has no loop mode, and each call starts a Python
    deadline = 10.0

    def __init__(self, settings: Settings, board: LatestReadings, handover: Failover) -> None:
        super().__init__(settings, board)
        self._handover = handover
        self._flags = [*IDENTITY, *FIGURES, ENERGY]
        self._stuck = StuckBusyFilter()
        self._roster = Roster(TOOL)
        self._counts: dict[int, int | None] = {}  # how many cards each process had when `_cards` was read
        self._cards: dict[int, frozenset[int]] = {}

    async def read(self) -> Sequence[Gpus]:
        await self._handover.stand_in()
        try:
            gpus, document = await query(self._flags, self.notes)
        except Failed as error:
            if ENERGY not in str(error) or ENERGY not in self._flags:
                raise
            self._flags.remove(ENERGY)
            gpus, document = await query(self._flags, self.notes)
        gpus = await self._with_processes(gpus, document)
        gpus = replace(gpus, gpus=self._roster.with_lost(gpus.gpus))
        await self._handover.stand_in()
        gpus = replace(gpus, gpus=tuple(map(self._stuck.believable, gpus.gpus)))
        self.notes.found = summary(gpus)
        return [gpus]

    async def _with_processes(self, gpus: Gpus, document: object) -> Gpus:
        processes = parse_processes(document)
        counts = {process.pid: count for process, count in processes.items() if count != 0}
        if counts and counts != self._counts:
            output = await tools.run([tools.find(TOOL, FOLDER), "--showpidgpus"], self.notes)
            self._cards = parse_pid_gpus(output.stdout)
        self._counts = counts
        if counts and not counts.keys() & self._cards.keys():
            note = "no process list: rocm-smi does not say which GPU each process uses"
            return replace(gpus, gpus=tuple(replace(gpu, note=gpu.note or note) for gpu in gpus.gpus))
        return with_processes(gpus, (process for process in processes if process.pid in counts), self._cards)

    def close(self) -> None:
        self._handover.stand_down()
