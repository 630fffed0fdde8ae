"""The frozen records that everything else passes around."""

from collections.abc import Awaitable, Callable

from perfmon.samples.devices import GpuDetails, Gpus, Tiles
from perfmon.samples.health import HealthChecks
from perfmon.samples.host import CoreTimes, Host, HostEnergy
from perfmon.samples.job import Jobs
from perfmon.samples.processes import Footprints, MpiSamples, Probes, Processes, ProcessTimes, WorkerMemory
from perfmon.samples.progress import StepCounts
from perfmon.samples.record import Reading, Record
from perfmon.samples.run import RunResult
from perfmon.samples.stacks import Profiles, StackDumps
from perfmon.samples.topology import Topology
from perfmon.words import Word

# Every lasting reading and status is repeated this often, so any stretch of a recording that is
# a little longer can be played without what came before.
REPEAT_SECONDS = 120.0

# A sample from this source, with the status "failed", stands where part of a recording was lost.
GAP_SOURCE = "recording"

# A sample from this source has no reading: its message says what the reader of a log had to skip.
NOTE_SOURCE = "log"

# The source of the mark with which a part of a recording begins.
CUT_SOURCE = "cut"

# News of the connection to another node, which has "failed" with this message until its first answer.
LINK_SOURCE, CONNECTING = "link", "connecting..."

# A collector whose first read is slow has "failed" with this message, until it answers or its deadline comes.
NO_ANSWER_YET = "no answer so far"


class Tick(Reading, frozen=True, tag="tick"):
    """Ends a node's round of readings. Verdicts are made here, so replay makes the same ones."""

    interval: float


class Sources(Reading, frozen=True, tag="sources"):
    """Which of a node's collectors look for accelerators, so that their silence is not taken for absence."""

    # A recording that has no such reading was made with these.
    accelerators: tuple[str, ...] = ("nvml", "nvidia-smi", "amdgpu", "rocm-smi", "sntilestat")


class LeadIn(Reading, frozen=True, tag="lead_in"):
    """Begins a part of a recording. The samples before `until` are not shown: they set up its verdicts."""

    until: float


class Status(Word):
    """Of a collector."""

    OK = "ok"
    ABSENT = "absent"
    FAILED = "failed"


AnyReading = (
    Tick
    | Sources
    | LeadIn
    | Gpus
    | GpuDetails
    | HealthChecks
    | Tiles
    | CoreTimes
    | Host
    | HostEnergy
    | Processes
    | ProcessTimes
    | Probes
    | Footprints
    | WorkerMemory
    | MpiSamples
    | StepCounts
    | Profiles
    | StackDumps
    | Jobs
    | Topology
    | RunResult
)


class Sample(Record, frozen=True):
    """One collector's reading on one node or, with no reading, news of the collector itself."""

    node: str  # empty on the ticks of a viewer that follows other nodes
    source: str
    time: float  # monotonic, but set to the Unix time at the start, so that files merge
    wall: float  # the Unix time, which may step
    reading: AnyReading | None = None
    status: Status = Status.OK
    message: str | None = None


Sink = Callable[[Sample], None]
Feed = Callable[[Sink], Awaitable[str | None]]  # runs until cancelled, or returns why it ended
