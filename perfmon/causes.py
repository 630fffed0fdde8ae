"""The table of causes. The rules, the screen, the quiz and the reports all read it."""

from enum import IntEnum

from perfmon.words import Word


class Severity(IntEnum):
    """Which of several findings leads the verdict: the lowest."""

    FAULT = 0  # the hardware is at fault, and holds up other devices
    HANG = 1
    PEERS = 2  # one rank costs the others their time too
    MODEL = 3  # the model is too small for its device, whatever the host does
    STALL = 4
    LONE_FAULT = 5  # a failing device that is not known to hold up the job
    MILD_PEERS = 6
    WARNING = 7
    MILD = 8  # last, or a tenth of the time lost would hide a leak that will end the job


class Cause(Word):
    """Each row: the word in JSON, the severity, a title, the quiz's answer, and whether it comes in dips."""

    severity: Severity
    heading: str  # `title` is a method of str
    quiz: str
    periodic: bool

    def __new__(
        cls,
        word: str,
        severity: Severity = Severity.STALL,
        heading: str = "",
        quiz: str = "",
        periodic: bool = False,
    ) -> "Cause":
        cause = str.__new__(cls, word)
        cause._value_ = word
        cause.severity, cause.heading, cause.quiz, cause.periodic = severity, heading, quiz, periodic
        return cause

    TOO_FEW_WORKERS = (
        "too-few-workers",
        Severity.STALL,
        "Too few loader workers",
        "the workers are saturated, and cores are free",
    )
    TOO_FEW_CORES = "too-few-cores", Severity.STALL, "Too few cores", "the workers queue for a core"
    SLOW_STORAGE = "slow-storage", Severity.STALL, "Slow storage", "the workers block on storage"
    WORKERS_BLOCKED = (
        "workers-blocked",
        Severity.STALL,
        "Blocked loader workers",
        "the workers sleep: a server, a lock",
    )
    LOADER_THREADS = (
        "loader-threads",
        Severity.STALL,
        "Slow loader threads",
        "the loop waits for threads in its own process",
    )
    NO_WORKERS = "no-workers", Severity.STALL, "No loader workers", "the main process loads the data itself"
    MAIN_PROCESS = (
        "main-process",
        Severity.STALL,
        "A slow training loop",
        "the training loop is slow, not the loader",
    )
    CHECKPOINT = "checkpoint", Severity.STALL, "Checkpoints", "it stops to save", True
    WORKER_RESTART = (
        "worker-restart",
        Severity.STALL,
        "Restarting loader workers",
        "it stops while new workers start",
        True,
    )
    PERIODIC_PAUSE = (
        "periodic-pause",
        Severity.STALL,
        "Periodic pauses",
        "it stops to evaluate or to log",
        True,
    )
    HANG = "hang", Severity.HANG, "A hang", "the job has stopped making progress"
    STRAGGLER = "straggler", Severity.PEERS, "A slow rank", "the other ranks wait for one"
    LITTLE_DEVICE_WORK = (
        "little-device-work",
        Severity.MODEL,
        "Too little work for the device",
        "a tile loads more than it executes",
    )
    UNUSED_DEVICE = "unused-device", Severity.WARNING, "An unused device", "a device does nothing"
    THROTTLED = "throttled", Severity.WARNING, "A throttled device", "heat or a brake lowers the clocks"
    MEMORY_GROWTH = "memory-growth", Severity.WARNING, "Growing memory", "memory keeps growing"
    DEVICE_FAULT = "device-fault", Severity.FAULT, "A failing device", "a device is lost or reports errors"
    HOST_STALL = (
        "host-stall",
        Severity.STALL,
        "Waiting for the host",
        "it waits for the host, and nothing shows why",
    )


SEVERITIES = {cause: cause.severity for cause in Cause}
PERIODIC = frozenset(cause for cause in Cause if cause.periodic)
# These are no stall: the verdict is a WARNING, and the timeline is not marked.
WARNINGS = frozenset(cause for cause in Cause if cause.severity in (Severity.WARNING, Severity.FAULT))
