"""The CSV of `hl-smi -Q`, with or without its header."""

import re
from collections.abc import Sequence

from perfmon.parsers.hl_smi import with_vacancy
from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.columns import IGNORED, column_name
from perfmon.parsers.logs.gpu_table import GpuTable, Table
from perfmon.parsers.logs.headerless import guess_columns
from perfmon.parsers.logs.layout import Layout
from perfmon.parsers.nvidia_smi import field_name
from perfmon.parsers.tables import split
from perfmon.samples.devices import Gpu

# Its other fields have nvidia-smi's names.
_FIELDS = {
    "utilization.aip": "utilization.gpu",
    "temperature.aip": "temperature.gpu",
    "power.max": "power.limit",
    "module_id": IGNORED,
}
# The cells that a row of nvidia-smi's would not have.
_CELLS = {
    "name": re.compile(r"HL-[0-9]{3}\w*"),
    "uuid": re.compile(r"\w{4}-HL\w+(-\w+)+"),
    "driver_version": re.compile(r"[0-9]+\.[0-9]+\.[0-9]+-\w+"),
    "temperature.gpu": re.compile(r"[0-9]+ C"),
}

_IDLE_MEMORY = ("512 MiB", "672 MiB", "768 MiB")  # in use on a card that nobody holds, by its generation


def _idle_memory_cell(cells: Sequence[str], fields: Sequence[str]) -> int | None:
    """Used memory can be told from free memory only where it is an idle card's."""
    if "memory.used" in fields:
        return None
    return next((at for at, cell in enumerate(cells) if cell in _IDLE_MEMORY), None)


class HlSmiCsv(GpuTable):
    tool = "hl-smi"
    vendor = "gaudi"
    takes_columns = True

    def column(self, heading: str) -> str:
        return _FIELDS.get(field_name(heading)) or column_name(heading)

    def is_header(self, fields: Sequence[str], text: str) -> bool:
        is_command = " -Q " in text or "--query-aip" in text
        return ".aip" in text.lower() and not is_command and super().is_header(fields, text)

    def completed(self, gpu: Gpu) -> Gpu:
        return with_vacancy(gpu)

    def read(self, line: Line) -> bool:
        if super().read(line):
            return True
        if self._table is None and (fields := self._fields_without_header(line)):
            self.start(Table(",", Layout(fields, fields, self.vendor)))
            return super().read(line)
        return False

    def _fields_without_header(self, line: Line) -> list[str] | None:
        names = self.log.columns or ()
        if "HL" not in line.text and not any(".aip" in name for name in names):
            return None
        cells = split(line.text, ",")
        if names:
            return [self.column(name) for name in names] if len(names) == len(cells) else None
        own = [next((field for field, form in _CELLS.items() if form.fullmatch(cell)), "") for cell in cells]
        guessed = guess_columns(["" if field else cell for field, cell in zip(own, cells, strict=True)])
        if guessed is None or not {"name", "uuid"} & set(own):
            return None
        fields = [field or guess for field, guess in zip(own, guessed, strict=True)]
        if (used := _idle_memory_cell(cells, fields)) is not None:
            fields[used] = "memory.used"
        self.log.notes.remark(
            f"no header: its columns are guessed to be {','.join(fields)} (--columns can correct that)"
        )
        return fields
