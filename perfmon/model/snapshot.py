"""What consumers read. These structs, field for field, are the JSON output."""

import msgspec

from perfmon.causes import WARNINGS, Cause
from perfmon.samples import Status
from perfmon.samples.devices import DeviceStatus, MigInstance
from perfmon.samples.progress import StepSource
from perfmon.words import Word

JSON_VERSION = 1


class VerdictState(Word):
    STALL = "stall"
    WARNING = "warning"
    HEALTHY = "healthy"
    STARTING = "starting"
    RESTING = "resting"
    IDLE = "idle"  # no accelerator is held
    HOST = "host"  # there is none
    UNKNOWN = "unknown"
    QUIZ = "quiz"  # the screen's, while it hides the verdict


class DeviceState(Word):
    WORKING = "working"
    STALLED = "stalled"
    WAITING = "waiting"  # for another rank
    THROTTLED = "throttled"
    UNUSED = "unused"
    UNDERFED = "underfed"  # it loads more than it executes
    STARTING = "starting"
    COMPILING = "compiling"
    RESTING = "resting"
    IDLE = "idle"  # held and given no work, and nothing shows whether by design
    FREE = "free"
    OTHER = "other"  # held by a process that is not the job's
    UNKNOWN = "unknown"
    HELD = "held"  # the screen's, while it hides the verdict


class Role(Word):
    TRAINER = "trainer"
    WORKER = "worker"
    RANK = "rank"
    OTHER = "other"
    UNSEEN = "unseen"  # a holder with no process here


class View(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """Derived figures. None means unknown."""


class Place(View, frozen=True, kw_only=True):
    """A function of the job's, and the line of it at which it was most often found."""

    function: str
    file: str
    line: int
    share_percent: int  # of the blamed processes' time, or of the dips; in a hang, of the ranks
    calls: str | None = None  # what that line calls, such as "PIL Image.resize"
    path: str


class Finding(View, frozen=True, kw_only=True):
    cause: Cause
    devices: tuple[str, ...] = ()
    pids: tuple[int, ...] = ()
    summary: str
    reason: str | None = None  # of a stall or a hang: the part of the summary that says why
    evidence: tuple[str, ...] = ()
    advice: str
    lost_percent: float | None = None  # of the affected devices' time, lately
    lost_seconds: float | None = None  # since it began, summed over devices
    duration_seconds: float | None = None
    waiting_devices: tuple[str, ...] = ()  # those that a straggler holds up
    suggested_workers: int | None = None
    expected_gain: float | None = None  # steps per second after the change, over those before
    period_seconds: float | None = None
    mild: bool = False  # a steady loss that is too small to be a stall
    where: tuple[Place, ...] = ()  # largest first; in a hang, the odd one first
    where_summary: str | None = None  # as one line, or why the stacks could not be read

    @property
    def is_warning(self) -> bool:
        """A failing device that holds up others is a stall."""
        return self.mild or (self.cause in WARNINGS and not self.waiting_devices)


class Verdict(View, frozen=True, kw_only=True):
    state: VerdictState
    summary: str
    evidence: tuple[str, ...] = ()


class GpuView(View, frozen=True, kw_only=True):
    id: str
    index: int
    label: str
    name: str | None
    vendor: str
    pci_address: str | None
    status: DeviceStatus
    note: str | None
    state: DeviceState
    ours: bool
    device_index: int | None = None  # where a row is one core or tile: the number of its whole device
    sm_percent: float | None = None
    memory_busy_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_used_percent: float | None = None  # only from a tool that gives it
    memory_total_bytes: int | None = None
    memory_reserved_bytes: int | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    energy_joules: float | None = None
    temperature_celsius: float | None = None
    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    clock_reasons: tuple[str, ...] = ()
    pcie_rx_bytes_per_second: float | None = None
    pcie_tx_bytes_per_second: float | None = None
    pcie_bytes_per_second: float | None = None  # both ways, where a driver gives only the sum
    link_rx_bytes_per_second: float | None = None
    link_tx_bytes_per_second: float | None = None
    sm_active_percent: float | None = None
    tensor_active_percent: float | None = None
    float_active_percent: float | None = None
    dram_active_percent: float | None = None
    processes: tuple["HolderView", ...] | None = None
    mig_instances: tuple[MigInstance, ...] = ()

    @property
    def busy_percent(self) -> float | None:
        return self.sm_percent


class HolderView(View, frozen=True, kw_only=True):
    pid: int
    memory_bytes: int | None
    sm_percent: float | None
    name: str | None
    graphics: bool


class TileView(View, frozen=True, kw_only=True):
    id: str
    status: DeviceStatus
    note: str | None
    state: DeviceState
    ours: bool
    exec_percent: float | None = None
    idle_percent: float | None = None
    pload_percent: float | None = None
    aload_percent: float | None = None
    chkpt_percent: float | None = None
    quiesce_percent: float | None = None
    pid: int | None = None
    user: str | None = None
    command: str | None = None

    @property
    def label(self) -> str:
        return self.id.strip("/")

    @property
    def busy_percent(self) -> float | None:
        return None if self.idle_percent is None else 100 - self.idle_percent


class TrafficView(View, frozen=True, kw_only=True):
    read_bytes_per_second: float
    written_bytes_per_second: float


class HostView(View, frozen=True, kw_only=True):
    cores: int | None = None
    allowed_cores: float | None = None
    busy_cores: float | None = None  # of the allowed ones
    allowed_list: str | None = None
    quota_cores: float | None = None
    core_percent: tuple[int | None, ...] = ()  # by core number
    numa_cores: dict[int, str] = {}
    iowait_percent: float | None = None
    cpu_pressure_percent: float | None = None
    io_pressure_percent: float | None = None
    memory_pressure_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_limit_bytes: int | None = None  # the tightest of the job's, the cgroup's and the node's
    memory_total_bytes: int | None = None
    shm_used_bytes: int | None = None
    shm_total_bytes: int | None = None
    disk: TrafficView | None = None
    network: TrafficView | None = None
    nfs: TrafficView | None = None
    infiniband: TrafficView | None = None


class LoaderView(View, frozen=True, kw_only=True):
    """A trainer's workers. The shares are means over those that work."""

    workers: int
    idle_workers: int
    guessed: bool
    cores: str | None
    running_percent: float | None
    queued_percent: float | None = None
    disk_percent: float | None = None
    asleep_percent: float | None = None


class ProgressView(View, frozen=True, kw_only=True):
    steps_per_second: float
    source: StepSource
    step: int | None = None
    total_steps: int | None = None
    of_epoch: bool = False  # the step, the total and the time left are this epoch's
    seconds_left: int | None = None
    seconds_over_limit: int | None = None  # by how much it would outlast the job's time limit


class ProcessView(View, frozen=True, kw_only=True):
    pid: int
    role: Role
    cpu_percent: float | None = None
    parent: int | None = None
    trainer: int | None = None  # of a worker
    name: str | None = None
    user: str | None = None
    command: str | None = None
    state: str | None = None
    ours: bool = True
    threads: int | None = None
    age_seconds: float | None = None
    memory_bytes: int | None = None  # resident
    proportional_bytes: int | None = None  # shared pages split among those who share them
    cores: str | None = None
    rank: int | None = None
    devices: tuple[str, ...] = ()
    device_memory_bytes: int | None = None
    far_from_device: bool = False
    wait_percent: float | None = None  # for data
    queued_percent: float | None = None
    disk_percent: float | None = None
    mpi_percent: float | None = None
    loader: LoaderView | None = None
    progress: ProgressView | None = None
    stands_at: str | None = None  # at the last dump of its stack, such as "all_reduce, train.py:88"


class JobView(View, frozen=True, kw_only=True):
    id: str
    name: str | None
    user: str | None
    elapsed_seconds: float | None
    limit_seconds: float | None
    nodes: int | None
    tasks: int | None
    cores_per_task: int | None
    allocated_cores: int | None
    busy_cores: float | None
    cpu_efficiency: float | None
    memory_used_bytes: int | None
    memory_cache_bytes: int | None
    memory_limit_bytes: int | None
    gpus: tuple[str, ...] | None
    other_jobs: tuple[str, ...]


class CollectorView(View, frozen=True, kw_only=True):
    name: str
    status: Status
    message: str | None = None


class NodeView(View, frozen=True, kw_only=True):
    name: str
    stale: bool
    simulated: bool
    verdict: Verdict
    job: JobView | None
    host: HostView
    gpus: tuple[GpuView, ...]
    tiles: tuple[TileView, ...]
    processes: tuple[ProcessView, ...]
    findings: tuple[Finding, ...]
    collectors: tuple[CollectorView, ...]

    @property
    def devices(self) -> tuple[GpuView | TileView, ...]:
        return (*self.gpus, *self.tiles)


class Snapshot(View, frozen=True, kw_only=True):
    version: int = JSON_VERSION
    time: str
    nodes: tuple[NodeView, ...]
