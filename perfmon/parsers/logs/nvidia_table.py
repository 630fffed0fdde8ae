"""The table that plain `nvidia-smi` prints, with `-l` or in a loop."""

import re

from msgspec.structs import replace

from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.base import LogReader, NodeLog
from perfmon.parsers.nvidia import MIG_NOTE
from perfmon.parsers.values import amount, number, pci_address, percentage, process_id, words
from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess
from perfmon.units import MIB

_FRAME = re.compile(r"[+|][-+=]+[+|]$|\|.*\|$")
_DRIVER = re.compile(r"(?:Driver|KMD) Version: *([\d.]+)")
# |   0  NVIDIA A40        On  |   00000000:17:00.0 Off |      0 |
_NAME_ROW = re.compile(r"\| *(\d{1,3}) +([^|]+)\| *([0-9A-Fa-f]{4,8}:\S+|N/A)[^|]*\|[^|]*\|$")
_MODE = re.compile(r"\s(On|Off|N/A|TCC|WDDM|MCDM)$")
# |  0%   55C    P0   190W /  300W |   20480MiB /  46068MiB |     90%      Default |
_FIGURES_ROW = re.compile(r"\| *\S+ +(\d+C|N/A|ERR!) +\S+ +([^|/]+|N/A *)/([^|]+)\|([^|]+)\| *(\S+)[^|]*\|$")
_MIG_ROW = re.compile(r"\| +\| +\| +Enabled\*? \|$")
# |    0   N/A  N/A     52001      C   python       20472MiB |
_PROCESS_ROW = re.compile(r"\| +(\d{1,3}) +(?:\S+ +\S+ +)?(\d+) +([CGM+]+) +(\S.*)\s(\S+) +\|$")
LONGEST_ROW = 200


class NvidiaTable(LogReader):
    tool = "nvidia-smi"
    convincing = 20
    prints_its_date = True

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._named: Gpu | None = None  # from the first of a GPU's rows
        self._has_names = False
        self._last_id = ""

    def read(self, line: Line) -> bool:
        text = line.text.strip().strip('"')
        if len(text) > LONGEST_ROW or not _FRAME.match(text):
            return False
        if row := _FIGURES_ROW.match(text):
            self._read_figures(line, row)
        elif row := _NAME_ROW.match(text):
            self._has_names = True
            name = words(_MODE.sub("", row[2].strip()))
            self._named = Gpu(f"nvidia-{int(row[1])}", int(row[1]), name, pci_address=pci_address(row[3]))
        elif row := _PROCESS_ROW.match(text):
            self._read_process(row)
        elif _MIG_ROW.match(text):
            self._amend(self._last_id, status=DeviceStatus.MIG, note=MIG_NOTE)
        elif driver := _DRIVER.search(text):
            self.log.end_interval()
            self.log.driver, self._named = driver[1], None
            self.log.notes.no_rows = f"nvidia-smi's table in line {line.number} lists no GPU"
        return True

    def _read_figures(self, line: Line, row: re.Match[str]) -> None:
        temperature, power, limit, memory, busy = (cell.strip() for cell in row.groups())
        used, _, total = memory.partition(" / ")
        named, self._named = self._named, None
        gpu = replace(
            named or Gpu("", 0),
            sm_percent=percentage(busy),
            memory_used_bytes=amount(used, MIB),
            memory_total_bytes=amount(total, MIB),
            power_watts=number(power),
            power_limit_watts=number(limit),
            temperature_celsius=number(temperature),
        )
        if "lost" in memory.lower() or temperature == busy == "ERR!":
            gpu = gpu.without_figures(DeviceStatus.LOST, "nvidia-smi shows ERR!")
        self._last_id = gpu.id
        if named:
            self.log.add(line, gpu)
        elif not self._has_names:  # as `nvidia-smi | grep MiB` leaves it
            self.log.add_unnumbered(line, gpu)

    def _read_process(self, row: re.Match[str]) -> None:
        """A table with no such row leaves the lists unknown, since it has none in a container."""
        index, pid, kind, name, memory = row.groups()
        for gpu in list(self.log.devices().values()):
            if isinstance(gpu, Gpu) and (known_pid := process_id(pid)):
                own = gpu.processes or ()
                if gpu.index == int(index):
                    own += (
                        GpuProcess(known_pid, amount(memory, MIB), name=words(name), graphics=kind == "G"),
                    )
                self._amend(gpu.id, processes=own)

    def _amend(self, gpu_id: str, **changes: object) -> None:
        devices = self.log.devices()
        if gpu_id in devices:
            devices[gpu_id] = replace(devices[gpu_id], **changes)
