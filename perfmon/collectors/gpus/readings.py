"""Helps a source make its readings: the row of a GPU that is hung or gone, and a summary of them all."""

from collections.abc import Sequence

from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess, Gpus
from perfmon.text import plural
from perfmon.units import format_ranges

SLOW_SECONDS = 2.9  # between readings of what moves slowly, and between tries of a lost GPU

ProcessLists = dict[str, tuple[GpuProcess, ...]]  # by a GPU's UUID or PCI address


def hung(gpu: Gpu) -> Gpu:
    return gpu.without_figures(DeviceStatus.HUNG, "the driver does not answer")


def summary(reading: Gpus) -> str:
    """For `perfmon doctor`: what was found, and why any figures are missing."""
    parts = [f"{plural(len(reading.gpus), 'GPU')}, driver {reading.driver or 'unknown'}"]
    for note in dict.fromkeys(gpu.note for gpu in reading.gpus if gpu.note):
        parts.append(f"GPU {format_ranges(gpu.index for gpu in reading.gpus if gpu.note == note)}: {note}")
    return "; ".join(parts)


class Roster:
    """Every GPU that a tool has listed, so that one which drops out keeps its row."""

    def __init__(self, tool: str, *, row_by_row: bool = False) -> None:
        """A tool that prints row by row may hang or die between two, which is no fault of the other GPUs."""
        self._tool, self._row_by_row = tool, row_by_row
        self._known: dict[str, Gpu] = {}
        self._before: dict[str, Gpu] = {}

    def with_lost(self, listed: Sequence[Gpu]) -> tuple[Gpu, ...]:
        now = {gpu.id: gpu for gpu in listed}
        if len(now) >= len(self._known):  # none is missing, even if some have new ids
            self._known = now
        missing = [self._missing(gpu) for key, gpu in self._known.items() if key not in now]
        self._before = now
        return tuple(sorted([*listed, *missing], key=lambda gpu: gpu.index))

    def _missing(self, gpu: Gpu) -> Gpu:
        if self._row_by_row and gpu.id in self._before:  # its last row stands for one more reading
            return self._before[gpu.id]
        return gpu.without_figures(DeviceStatus.LOST, f"{self._tool} no longer lists it")
