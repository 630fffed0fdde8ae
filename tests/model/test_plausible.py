"""Figures that no device can have, whatever their source."""

import math
import typing

import msgspec
import pytest
from msgspec.structs import replace

from perfmon.model.plausible import plausible_detail, plausible_gpu, plausible_tile
from perfmon.samples.devices import Gpu, GpuDetail, GpuProcess, Tile

NOT_READINGS = {"pid", "device_index"}
SOUND = Gpu("a", 0, power_watts=1400, power_limit_watts=1200, temperature_celsius=-5, memory_clock_mhz=14001)


def figures(kind):
    optional = (field for field in msgspec.structs.fields(kind) if field.name not in NOT_READINGS)
    return [
        field.name for field in optional if set(typing.get_args(field.type)) - {float, int} == {type(None)}
    ]


@pytest.mark.parametrize("value", [2**64 - 1, -300, math.nan, math.inf])
@pytest.mark.parametrize(
    ("record", "mend"),
    [(SOUND, plausible_gpu), (GpuDetail("a"), plausible_detail), (Tile("a"), plausible_tile)],
)
def test_every_figure_has_bounds(record, mend, value):
    assert mend(record) is record and len(figures(type(record))) >= 6
    for name in figures(type(record)):
        assert getattr(mend(replace(record, **{name: value})), name) is None, name


def test_figures_that_contradict_each_other():
    gpu = Gpu("a", 0, power_watts=752, power_limit_watts=80, memory_used_bytes=9, memory_total_bytes=8)
    mended = plausible_gpu(replace(gpu, note="MIG mode", processes=(GpuProcess(7, 2**64 - 1, 40),)))
    assert (mended.power_watts, mended.power_limit_watts, mended.memory_used_bytes) == (None, 80, None)
    assert mended.note == "MIG mode; the driver gives an impossible power and memory figure"
    assert mended.processes == (GpuProcess(7, None, 40),)
