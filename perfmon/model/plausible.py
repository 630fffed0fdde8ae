"""Makes unknown the figures that no device can have. Drivers do give them: 3,700,000 W, or 511 °C."""

from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from perfmon.samples.devices import Gpu, GpuDetail, GpuProcess, MigInstance, Tile

R = TypeVar("R", Gpu, GpuDetail, GpuProcess, MigInstance, Tile)


class Range(NamedTuple):
    name: str  # for people
    least: float
    most: float


# Each is several times what today's devices reach, and below a driver's usual "all ones".
MOST_WATTS = 5000
MOST_BYTES = 1 << 44
MOST_MHZ = 30_000
MOST_PCIE_BYTES_PER_SECOND = 1e12
MOST_LINK_BYTES_PER_SECOND = 1e13
MOST_JOULES = 1e13
OVER_LIMIT = 3  # a burst may pass the power limit, but not that many times over

_PERCENT = Range("utilisation", 0, 100)
_BYTES = Range("memory figure", 0, MOST_BYTES)
_CLOCK = Range("clock", 0, MOST_MHZ)
_PCIE = Range("traffic", 0, MOST_PCIE_BYTES_PER_SECOND)
_LINK = Range("traffic", 0, MOST_LINK_BYTES_PER_SECOND)


def _bounded(limits: Range) -> Any:
    return Annotated[float, msgspec.Meta(ge=limits.least, le=limits.most)]


def _tuple_of(item: Any) -> Any:
    return tuple[item, ...]


class _Ranges:
    def __init__(self, **ranges: Range) -> None:
        self.ranges = ranges
        self._bounds = [(field, each.least, each.most) for field, each in ranges.items()]

    def broken(self, record: object) -> list[str]:
        """The fields that are out of range, or not a number."""
        fields = []
        for field, least, most in self._bounds:
            value = getattr(record, field)
            if value is not None and not least <= value <= most:
                fields.append(field)
        return fields

    def as_type(self, **others: Any) -> Any:
        """A type that a record converts to only if nothing in it is out of range."""
        fields = {field: _bounded(each) | None for field, each in self.ranges.items()} | others
        return msgspec.defstruct("InRange", list(fields.items()))

    def mend(self, record: R) -> R:
        broken = self.broken(record)
        return replace(record, **dict.fromkeys(broken)) if broken else record


_GPU = _Ranges(
    sm_percent=_PERCENT,
    memory_busy_percent=_PERCENT,
    memory_used_percent=_PERCENT,
    memory_used_bytes=_BYTES,
    memory_total_bytes=_BYTES,
    memory_reserved_bytes=_BYTES,
    power_watts=Range("power", 0, MOST_WATTS),
    power_limit_watts=Range("power limit", 0, MOST_WATTS),
    energy_joules=Range("energy", 0, MOST_JOULES),
    temperature_celsius=Range("temperature", -60, 150),
    sm_clock_mhz=_CLOCK,
    max_sm_clock_mhz=_CLOCK,
    memory_clock_mhz=_CLOCK,
)
_PROCESS = _Ranges(memory_bytes=_BYTES, sm_percent=_PERCENT)
_INSTANCE = _Ranges(memory_used_bytes=_BYTES, memory_total_bytes=_BYTES)
_DETAIL = _Ranges(
    pcie_rx_bytes_per_second=_PCIE,
    pcie_tx_bytes_per_second=_PCIE,
    pcie_bytes_per_second=_PCIE,
    link_rx_bytes_per_second=_LINK,
    link_tx_bytes_per_second=_LINK,
    sm_active_percent=_PERCENT,
    tensor_active_percent=_PERCENT,
    float_active_percent=_PERCENT,
    dram_active_percent=_PERCENT,
)
_TILE = _Ranges(
    idle_percent=_PERCENT,
    exec_percent=_PERCENT,
    pload_percent=_PERCENT,
    aload_percent=_PERCENT,
    chkpt_percent=_PERCENT,
    quiesce_percent=_PERCENT,
)


_GPUS_IN_RANGE = _tuple_of(
    _GPU.as_type(
        recent_sm_percent=_tuple_of(_bounded(_PERCENT)),
        processes=_tuple_of(_PROCESS.as_type()) | None,
        mig_instances=_tuple_of(_INSTANCE.as_type()),
    )
)


def plausible_gpus(gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
    """Nearly every reading is sound, and msgspec tells so several times faster than a loop does."""
    try:
        msgspec.convert(gpus, _GPUS_IN_RANGE, from_attributes=True)
    except msgspec.ValidationError:
        return tuple(map(plausible_gpu, gpus))
    return tuple(map(plausible_gpu, gpus)) if any(map(_contradicted, gpus)) else gpus


def plausible_gpu(gpu: Gpu) -> Gpu:
    """Its note says which of its own figures were dropped."""
    broken = _GPU.broken(gpu) + _contradicted(gpu)
    if broken:
        names = dict.fromkeys(_GPU.ranges[field].name for field in broken)
        note = f"the driver gives an impossible {' and '.join(names)}"
        gpu = replace(gpu, note="; ".join(filter(None, [gpu.note, note])), **dict.fromkeys(broken))
    recent = gpu.recent_sm_percent
    if recent and (min(recent) < 0 or max(recent) > 100):
        gpu = replace(gpu, recent_sm_percent=(), recent_seconds=0.0)
    if gpu.processes and any(map(_PROCESS.broken, gpu.processes)):
        gpu = replace(gpu, processes=tuple(map(_PROCESS.mend, gpu.processes)))
    if gpu.mig_instances:
        gpu = replace(gpu, mig_instances=tuple(map(_INSTANCE.mend, gpu.mig_instances)))
    return gpu


def _contradicted(gpu: Gpu) -> list[str]:
    fields = []
    if gpu.power_watts and gpu.power_limit_watts and gpu.power_watts > OVER_LIMIT * gpu.power_limit_watts > 0:
        fields.append("power_watts")
    if (
        gpu.memory_used_bytes
        and gpu.memory_total_bytes
        and gpu.memory_used_bytes > gpu.memory_total_bytes > 0
    ):
        fields.append("memory_used_bytes")
    return fields


def plausible_detail(detail: GpuDetail) -> GpuDetail:
    return _DETAIL.mend(detail)


def plausible_tile(tile: Tile) -> Tile:
    return _TILE.mend(tile)
