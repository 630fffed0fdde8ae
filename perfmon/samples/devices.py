"""Readings of accelerators. Every vendor's GPU has the same shape.

A `Gpu` and a `Tile` answer the same questions (busy share, holders, power...), so that their readers need
not ask which they have.
"""

from typing import ClassVar, NamedTuple

from perfmon.samples.record import Reading, Record
from perfmon.words import Word

UNLISTED_BUSY_PERCENT = 15  # a desktop or a driver's own work is less
UNLISTED_BYTES = 2 << 30  # and so is the memory that a driver reserves


class DeviceStatus(Word):
    OK = "ok"
    MIG = "mig"
    LOST = "lost"
    HUNG = "hung"
    STALE = "stale"  # never sampled: a snapshot says it of a reading that is too old


class GpuProcess(Record, frozen=True):
    pid: int  # as the driver gives it, which in a container may be the host's
    memory_bytes: int | None = None
    sm_percent: float | None = None
    name: str | None = None
    graphics: bool = False  # it only draws, as a display server does


class MigInstance(Record, frozen=True):
    id: str
    name: str
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    pids: tuple[int, ...] = ()


class Gpu(Record, frozen=True):
    id: str  # a UUID or, where there is none, another name that lasts
    index: int
    name: str | None = None
    vendor: str = "nvidia"
    pci_address: str | None = None  # 0000:0a:00.0
    status: str = DeviceStatus.OK  # not typed so, or a word that we lack would cost a file its readings
    note: str | None = None  # why figures are missing
    sm_percent: float | None = None
    # The driver's own finer samples since the last reading: oldest first, evenly spread over
    # the `recent_seconds` that end now.
    recent_sm_percent: tuple[int, ...] = ()
    recent_seconds: float = 0.0
    memory_busy_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    memory_reserved_bytes: int | None = None
    power_watts: float | None = None  # None on the second die of a package, so sums count it once
    power_limit_watts: float | None = None
    energy_joules: float | None = None
    temperature_celsius: float | None = None
    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    clock_reasons: tuple[str, ...] = ()  # see BRAKES; also idle, power-cap, application-clocks...
    processes: tuple[GpuProcess, ...] | None = None  # None: the list could not be read
    mig_instances: tuple[MigInstance, ...] = ()
    vacant: bool = False  # nobody holds it for certain, whatever its utilisation reads, or if it has none
    memory_used_percent: float | None = None  # where a tool gives the share, perhaps without the bytes
    device_index: int | None = None  # where a row is one core or tile: the number of its whole device

    loads: ClassVar[None] = None

    @property
    def busy_percent(self) -> float | None:
        recent = self.recent_sm_percent
        return sum(recent) / len(recent) if recent else self.sm_percent

    @property
    def holders(self) -> tuple[int, ...]:
        """The processes that compute on it. A display server is none."""
        computing = [process.pid for process in self.processes or () if not process.graphics]
        return tuple(computing or [pid for instance in self.mig_instances for pid in instance.pids])

    @property
    def is_used_unlisted(self) -> bool:
        """It works or has memory in use, and the driver lists nothing that could account for it."""
        if self.processes or self.mig_instances or self.vacant:
            return False
        used = self.memory_used_bytes or 0
        return (self.sm_percent or 0) >= UNLISTED_BUSY_PERCENT or used >= UNLISTED_BYTES

    @property
    def brakes(self) -> tuple[str, ...]:
        return tuple(reason for reason in self.clock_reasons if reason in BRAKES)

    def without_figures(self, status: DeviceStatus, note: str | None) -> "Gpu":
        """The row of a GPU that is lost or hung."""
        identity = (self.id, self.index, self.name, self.vendor, self.pci_address)
        return Gpu(*identity, status, note, device_index=self.device_index)


BRAKES = frozenset({"hardware-slowdown", "software-thermal", "hardware-thermal", "power-brake"})


class Gpus(Reading, frozen=True, tag="gpus"):
    gpus: tuple[Gpu, ...]
    driver: str | None = None
    seconds: float | None = None  # in a vendor's log, the interval that the reading stands for


class GpuDetail(Record, frozen=True):
    """The slow figures of one GPU. They are rates because the drivers give most of them as rates."""

    id: str
    pcie_rx_bytes_per_second: float | None = None
    pcie_tx_bytes_per_second: float | None = None
    pcie_bytes_per_second: float | None = None  # both ways, where a tool gives only their sum
    link_rx_bytes_per_second: float | None = None  # NVLink
    link_tx_bytes_per_second: float | None = None
    sm_active_percent: float | None = None  # this and the next three come from GPM
    tensor_active_percent: float | None = None
    float_active_percent: float | None = None  # the busiest of the FP16, FP32 and FP64 pipes
    dram_active_percent: float | None = None


class GpuDetails(Reading, frozen=True, tag="gpu_details"):
    gpus: tuple[GpuDetail, ...]


class Loads(NamedTuple):
    """How a device's busy time divides, in percent of all time, where its driver tells."""

    executing: float
    programs: float
    arguments: float


class Tile(Record, frozen=True):
    id: str  # /XRDU_0/RDU_1/TILE_3
    idle_percent: float | None = None
    exec_percent: float | None = None
    pload_percent: float | None = None
    aload_percent: float | None = None
    chkpt_percent: float | None = None
    quiesce_percent: float | None = None
    pid: int | None = None
    user: str | None = None
    command: str | None = None

    vendor: ClassVar[str] = "sambanova"
    status: ClassVar[DeviceStatus] = DeviceStatus.OK
    brakes: ClassVar[tuple[str, ...]] = ()
    vacant: ClassVar[bool] = False
    is_used_unlisted: ClassVar[bool] = False
    # What sntilestat does not tell.
    recent_sm_percent: ClassVar[tuple[int, ...]] = ()
    recent_seconds: ClassVar[float] = 0.0
    note: ClassVar[None] = None
    pci_address: ClassVar[None] = None
    processes: ClassVar[None] = None
    memory_busy_percent: ClassVar[None] = None
    memory_used_bytes: ClassVar[None] = None
    power_watts: ClassVar[None] = None
    power_limit_watts: ClassVar[None] = None
    energy_joules: ClassVar[None] = None
    temperature_celsius: ClassVar[None] = None
    sm_clock_mhz: ClassVar[None] = None
    max_sm_clock_mhz: ClassVar[None] = None

    @property
    def busy_percent(self) -> float | None:
        return None if self.idle_percent is None else 100 - self.idle_percent

    @property
    def holders(self) -> tuple[int, ...]:
        return (self.pid,) if self.pid else ()

    @property
    def loads(self) -> Loads | None:
        if not self.pid:
            return None
        return Loads(self.exec_percent or 0.0, self.pload_percent or 0.0, self.aload_percent or 0.0)


class Tiles(Reading, frozen=True, tag="tiles"):
    tiles: tuple[Tile, ...]
    seconds: float  # the span that the percentages cover
    platform: str | None = None
