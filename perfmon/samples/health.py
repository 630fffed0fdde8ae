"""What a driver knows of a GPU's own faults. Any vendor's collector fills in what it can."""

from perfmon.samples.record import Reading, Record


class DriverEvent(Record, frozen=True):
    """A kind of hardware error that the driver has announced since perfmon started."""

    name: str  # as the vendor's support knows it: "Xid 79"
    meaning: str | None = None
    count: int = 1
    seconds_ago: float = 0.0  # the latest


class GpuHealth(Record, frozen=True):
    id: str
    uncorrected_errors: int | None = None  # of its memory's ECC; cumulative, so only a rise is news
    remapping_pending: bool | None = None  # bad memory stays in use until the GPU is reset
    remapping_failed: bool | None = None  # it has no spare rows left
    pcie_width: int | None = None  # lanes
    max_pcie_width: int | None = None  # the most that this GPU can have in this slot
    pcie_generation: int | None = None
    max_pcie_generation: int | None = None
    link_errors: int | None = None  # on its links to other GPUs, such as NVLink; cumulative
    events: tuple[DriverEvent, ...] = ()


class HealthChecks(Reading, frozen=True, tag="gpu_health"):
    gpus: tuple[GpuHealth, ...]
