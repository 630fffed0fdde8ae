"""Readings of accelerators. Every vendor's GPU has the same shape."""

from perfmon.samples.record import Reading, Record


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
    status: str = "ok"  # or mig, lost, hung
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

    def without_figures(self, status: str, note: str | None) -> "Gpu":
        """The row of a GPU that is lost or hung."""
        return Gpu(self.id, self.index, self.name, self.vendor, self.pci_address, status, note)


BRAKES = frozenset({"hardware-slowdown", "software-thermal", "hardware-thermal", "power-brake"})


class Gpus(Reading, frozen=True, tag="gpus"):
    gpus: tuple[Gpu, ...]
    driver: str | None = None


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


class Tiles(Reading, frozen=True, tag="tiles"):
    tiles: tuple[Tile, ...]
    seconds: float  # the span that the percentages cover
    platform: str | None = None
