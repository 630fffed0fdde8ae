"""Readings of the host. Lists of cores are in the kernel's form, such as 0-3,8."""

from perfmon.samples.record import Reading, Record


class CoreTimes(Reading, frozen=True, tag="cores"):
    """Times in hundredths of a second. Idle time is kept, as the kernel only samples busy time."""

    clock: int
    idle: tuple[int | None, ...]  # by core number, with iowait and steal; None for an offline core
    iowait: int = 0  # of all cores


class Traffic(Record, frozen=True):
    read_bytes: int
    written_bytes: int


class Pressure(Record, frozen=True):
    """Milliseconds in which some task waited for each resource."""

    cpu: int
    io: int
    memory: int


class Host(Reading, frozen=True, tag="host"):
    allowed_cores: str
    numa_cores: dict[int, str] = {}
    quota_cores: float | None = None
    memory_total_bytes: int | None = None
    memory_used_bytes: int | None = None  # without file cache; the cgroup's where it has a limit
    memory_limit_bytes: int | None = None
    shm_used_bytes: int | None = None
    shm_total_bytes: int | None = None
    pressure: Pressure | None = None
    disk: Traffic | None = None
    network: Traffic | None = None
    nfs: Traffic | None = None
    infiniband: Traffic | None = None


class EnergyZone(Record, frozen=True):
    id: str  # its folder under /sys/class/powercap
    name: str  # package-0, package-0-die-1, dram...
    joules: float
    wraps_at_joules: float | None = None


class HostEnergy(Reading, frozen=True, tag="host_energy"):
    zones: tuple[EnergyZone, ...]
