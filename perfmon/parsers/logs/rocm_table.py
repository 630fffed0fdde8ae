"""The table that plain `rocm-smi` prints.

Columns differ between versions, and some hold several words, so figures are told by unit and order.
"""

import re

from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.base import LogReader, NodeLog
from perfmon.parsers.rocm_smi import SHARED_POWER_NOTE
from perfmon.parsers.values import amount, number, percentage
from perfmon.samples.devices import Gpu

LONGEST_ROW = 300

_HEADER = re.compile(r"(GPU|Device)\s.*\bSCLK\b.*GPU%", re.IGNORECASE)
_FRAME = re.compile(
    r"=+( [A-Za-z ]+ =+)?$|(Name \(20 chars\)\s+)?\((DID|Edge|Junction).*\)$|\[0x\w+ : 0x\w+\]"
)
_ROW = re.compile(r"(\d{1,3})\s(.*\s(\d+%|N/A|Unsupported|unknown)\s+(\d+%|N/A|Unsupported|unknown))$")
_TEMPERATURE = re.compile(r"(?<!\S)([\d.]+)\W{0,2}[Cc]\b")
_WATTS = re.compile(r"(?<!\S)([\d.]+)W\b")
_CLOCK = re.compile(r"(?<!\S)(\d+)Mhz", re.IGNORECASE)
_FAN = re.compile(r"(?<!\S)[\d.]+%")


class RocmTable(LogReader):
    tool = "rocm-smi"
    convincing = 20

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._under_header = False
        self._name_may_follow = False

    def read(self, line: Line) -> bool:
        text = line.text.strip().strip('"')
        if len(text) > LONGEST_ROW:
            return False
        if _HEADER.match(text):
            self._under_header = True
            self.log.end_interval()
            self.log.notes.no_rows = f"there are no readings under the header in line {line.number}"
            return True
        row = _ROW.match(text) if self._under_header else None
        if row and (_TEMPERATURE.search(text) or _CLOCK.search(text)):
            self.log.add(line, _gpu(row))
            self._name_may_follow = "[0x" in text
            return True
        is_name, self._name_may_follow = self._name_may_follow, False  # ROCm 6.0 gives it a line of its own
        return is_name or _FRAME.match(text) is not None


def _gpu(row: re.Match[str]) -> Gpu:
    index, cells, _, busy = row.groups()
    # The power that is drawn stands before the fan's speed, and its cap after it.
    fan = _FAN.search(cells)
    before, after = (cells[: fan.start()], cells[fan.start() :]) if fan else (cells, "")
    temperature, power, cap = _TEMPERATURE.search(before), _WATTS.search(before), _WATTS.search(after)
    clocks = _CLOCK.findall(before)
    watts = number(power[1]) if power else None
    return Gpu(
        f"amd-{int(index)}",
        int(index),
        vendor="amd",
        note=None if watts else SHARED_POWER_NOTE,
        sm_percent=percentage(busy),
        power_watts=watts or None,
        power_limit_watts=(number(cap[1]) or None) if cap else None,
        temperature_celsius=number(temperature[1]) if temperature else None,
        sm_clock_mhz=amount(clocks[0]) if len(clocks) == 2 else None,
        memory_clock_mhz=amount(clocks[1]) if len(clocks) == 2 else None,
    )
