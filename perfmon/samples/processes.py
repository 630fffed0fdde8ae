"""Readings of the watched processes: a slow table, a fast column of times, and close looks."""

from perfmon.samples.record import Reading, Record
from perfmon.words import Word


class Library(Word):
    TORCH = "torch"
    TENSORFLOW = "tensorflow"
    DALI = "dali"
    JAX = "jax"
    TRANSFORMERS = "transformers"  # it is loaded; the loop may still be the user's own
    TRAINER = "trainer"  # Transformers' Trainer, known by its flags
    LIGHTNING = "lightning"


class Process(Record, frozen=True):
    pid: int
    started: float  # seconds after boot; with the PID, the process's identity
    parent: int
    name: str
    user: str
    command: str
    state: str = "S"
    threads: int = 1
    resident_bytes: int = 0
    cores: str | None = None  # its affinity
    quota_cores: float | None = None
    rank: int | None = None
    launch: str | None = None  # the same for all ranks of one distributed run; a hash
    cpu_user_seconds: float = 0.0
    cpu_system_seconds: float = 0.0
    read_bytes: int | None = None  # from and to storage, with the children that it has reaped
    written_bytes: int | None = None
    watched: bool = True  # False: listed only because it is busy
    distributed: bool = False  # it has joined a torch.distributed group; read only of trainers
    libraries: tuple[str, ...] = ()  # of Library; read only of trainers


class Processes(Reading, frozen=True, tag="processes"):
    """Taken every few seconds, and at once when a watched process comes or goes."""

    uptime: float
    processes: tuple[Process, ...]
    unseen: tuple[int, ...] = ()  # holders of a device that have no matching process here
    chosen: bool = False  # the user named the processes, so other holders are not theirs
    dead: tuple[int, ...] = ()  # those of `unseen` that are known to have ended
    # Processes that use a device, though the driver does not name them. None: they were not looked for.
    candidates: tuple[int, ...] | None = None


class Writes(Record, frozen=True, array_like=True):
    pid: int
    sent_bytes: int  # given to write(), wherever it went
    stored_bytes: int


class ProcessTimes(Reading, frozen=True, tag="process_times"):
    """Taken every interval. Columns, because they pack far smaller than a record for each process."""

    pids: tuple[int, ...]
    cpu_ms: tuple[int, ...]
    writes: tuple[Writes, ...] = ()  # of trainers


class WorkerProbe(Record, frozen=True, array_like=True):
    pid: int
    queued_ms: int | None  # waiting for a core, all threads
    major_faults: int


class ThreadProbe(Record, frozen=True, array_like=True):
    id: int
    cpu_ms: int
    queued_ms: int
    runs: int  # how often it was given a core


class Sockets(Record, frozen=True, array_like=True):
    """Counts of a process's TCP sockets."""

    listening: int
    outgoing: int


class TrainerProbe(Record, frozen=True):
    """Where threads were found at each look since the last reading, as counts of "STATE wchan"."""

    pid: int
    looks: dict[str, int]  # the thread that runs the loop
    queued_ms: int | None = None
    pin_cpu_ms: int | None = None  # of PyTorch's pin-memory thread; None where there is none
    workers: tuple[WorkerProbe, ...] = ()
    worker_looks: dict[str, int] = {}  # of the workers that have lately done anything
    ready_batches: int | None = None  # finished and undelivered, in one worker
    denied: bool = False  # wchan may not be read
    loop_thread: int | None = None  # its id, where it is not the main thread
    loop_cpu_ms: int | None = None
    loop_wakeups: int | None = None
    threads: tuple[ThreadProbe, ...] = ()  # the others that are at work, where there are no named workers
    thread_looks: dict[str, int] = {}
    sockets: Sockets | None = None  # read only where the loop may be waiting for one


class Probes(Reading, frozen=True, tag="probes"):
    """Taken only while a device has idle time to explain, or seems to spin."""

    seconds: float
    trainers: tuple[TrainerProbe, ...]


class Footprint(Record, frozen=True, array_like=True):
    pid: int
    private_kib: int
    proportional_kib: int  # shared pages split among those who share them
    resident_kib: int


class Footprints(Reading, frozen=True, tag="footprints"):
    processes: tuple[Footprint, ...]


class WorkerMemory(Reading, frozen=True, tag="worker_memory"):
    """One loader worker, which stands for the rest: reading them all is too dear to do often."""

    worker: Footprint


class RankSamples(Record, frozen=True):
    pid: int
    samples: int
    in_mpi: int


class MpiSamples(Reading, frozen=True, tag="mpi"):
    """One brief profile of each rank."""

    ranks: tuple[RankSamples, ...]
