"""gpustat's lines, with or without its options for power, fans, commands and PIDs."""

import re

from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.base import LogReader, NodeLog
from perfmon.parsers.timestamps import is_date_line
from perfmon.parsers.values import amount, number, percentage, process_id, words
from perfmon.samples.devices import Gpu, GpuProcess
from perfmon.units import MIB

LONGEST_TITLE = 150

# gpu01     Tue Mar 10 09:00:00 2026  535.104.05
_TITLE = re.compile(r"(\S+) +(\S.*?\d:\d\d:\d\d(?: [AP]M)?(?: \d{4})?)(?: +(\d+\.[\d.]+))?")
# [0] NVIDIA RTX A4000 | 60'C,  30 %,  85 %,  120 / 140 W |  9000 / 16376 MB | alice:python/52001(8990M)
_ROW = re.compile(r"\[ ?(\d{1,3})\] ([^|]+)\| *(\d+|\?\?) ?['°]C,([^|]+)\| *(\S+) */ *(\S+) MB(?: \|(.*))?")
_PERCENT = re.compile(r"(\d+|\?\?) %")
_POWER = re.compile(r"(\d+|\?\?)(?: / +(\d+|\?\?))? W")
_PROCESS = re.compile(r"(?:[^\s:/]+:)?([^\s:]*)/(\d+)\((\w+|\?)M\)")


class Gpustat(LogReader):
    tool = "gpustat"
    convincing = 20
    prints_its_date = True

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._title: tuple[Line, re.Match[str]] | None = None  # until a row shows that it is one
        self._host: str | None = None

    def read(self, line: Line) -> bool:
        text = line.text.strip().strip('"')
        if row := _ROW.match(text):
            self._start_interval()
            self.log.add(line, _gpu(row), host=self._host)
            return True
        title = _TITLE.fullmatch(text) if len(text) < LONGEST_TITLE else None
        if title and is_date_line(title[2]) and (text.startswith(title[1] + "  ") or title[3]):
            self._title = line, title
            return True
        return text.startswith(("├─", "└─"))  # the whole commands of `gpustat -f`

    def _start_interval(self) -> None:
        if self._title:
            (line, title), self._title = self._title, None
            self.log.end_interval()
            self._host, self.log.driver = title[1], title[3]
            self.log.set_date(Line(line.number, title[2]))


def _gpu(row: re.Match[str]) -> Gpu:
    index, name, temperature, figures, used, total, users = row.groups()
    percents = _PERCENT.findall(
        re.sub(r"\(.*\)", "", figures)
    )  # the fan's comes first; the codecs' in brackets
    power = _POWER.search(figures)
    processes = tuple(
        GpuProcess(known_pid, amount(memory, MIB), name=words(command) if ":" in (users or "") else None)
        for command, pid, memory in _PROCESS.findall((users or "")[:4096])
        if (known_pid := process_id(pid))
    )
    return Gpu(
        f"nvidia-{int(index)}",
        int(index),
        words(name),
        sm_percent=percentage(percents[-1]) if percents else None,
        memory_used_bytes=amount(used, MIB),
        memory_total_bytes=amount(total, MIB),
        power_watts=number(power[1]) if power else None,
        power_limit_watts=number(power[2]) if power else None,
        temperature_celsius=number(temperature),
        processes=processes or None,  # without --show-pid it names only users
    )
