"""Readings of Python stacks. They hold names of files and functions, and never a variable's value."""

from perfmon.samples.record import Reading, Record


class Frame(Record, frozen=True, array_like=True):
    function: str
    path: str
    line: int
    # What that line calls, by name. Kept for innermost frames, as compiled code has no frame of its own.
    calls: tuple[str, ...] = ()


class ThreadStacks(Record, frozen=True):
    name: str
    samples: tuple[int, ...]  # places in the process's `stacks`, oldest first


class ProcessStacks(Record, frozen=True):
    pid: int
    frames: tuple[Frame, ...] = ()
    stacks: tuple[tuple[int, ...], ...] = ()  # places in `frames`, outermost first
    threads: tuple[ThreadStacks, ...] = ()
    trainer: int | None = None  # of a loader worker
    rank: int | None = None
    problem: str | None = None  # why there are no stacks, and what would allow them


class Profiles(Reading, frozen=True, tag="profiles"):
    """A burst of samples of a few trainers and their workers, spread over `seconds`."""

    seconds: float
    age_seconds: float  # since the burst ended
    processes: tuple[ProcessStacks, ...]


class StackDumps(Reading, frozen=True, tag="stack_dumps"):
    """One sample of every rank, and of the workers of those that wait for their loader."""

    processes: tuple[ProcessStacks, ...]
