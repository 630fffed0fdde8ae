"""What a collector is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from perfmon.samples import AnyReading

R = TypeVar("R", bound=AnyReading)


class Absent(Exception):
    """The source is not on this node. The message says what was looked for."""


class Failed(Exception):
    """The source is here but gave nothing usable. The message says why, in one line."""


@dataclass
class Settings:
    """The user's choices. Collectors read them anew each time, so the dashboard may change them."""

    interval: float = 1.0
    pids: tuple[int, ...] = ()
    user: str | None = None
    everyone: bool = False
    gpm: bool = True
    mpi: bool = False
    probe: bool = False  # look closely at every trainer, stalled or not
    job: str | None = None
    subreaper: int | None = None  # the process that adopts the orphans among the descendants of `pids`
    stacks: bool = True  # whether the job's memory may be read at all
    profile: bool = False  # sample the trainers' stacks all the time, stalled or not
    dump_stacks: bool = False  # read every rank's stack, every few seconds
    every_job: bool = False  # follow all users' jobs, and not only this one's


class LatestReadings:
    """Each source's newest reading of each kind. Collectors share one, as their `board`."""

    def __init__(self) -> None:
        self._readings: dict[type, dict[str, AnyReading]] = {}

    def post(self, source: str, reading: AnyReading) -> None:
        # A new dict each time, since collectors read from their own threads.
        self._readings[type(reading)] = {**self._readings.get(type(reading), {}), source: reading}

    def withdraw(self, source: str) -> None:
        for kind, readings in list(self._readings.items()):
            self._readings[kind] = {name: value for name, value in readings.items() if name != source}

    def all(self, kind: type[R]) -> list[R]:
        return [value for value in self._readings.get(kind, {}).values() if isinstance(value, kind)]

    def one(self, kind: type[R]) -> R | None:
        return next(iter(self.all(kind)), None)


@dataclass
class Notes:
    """What `perfmon doctor` prints about a collector."""

    found: str = ""
    ran: list[str] = field(default_factory=list)  # each distinct command line, library or folder
    not_understood: str = ""  # the start of the last output that made no sense

    def running(self, what: str) -> None:
        if what not in self.ran:
            self.ran.append(what)


class Collector(ABC):
    """One source of readings. The scheduler never has two calls of `read` in flight."""

    name: str
    every = 0.0  # the least seconds between reads; 0 is each interval
    deadline = 5.0  # a read that takes longer is cancelled and reported
    stage = 0  # in each round, a stage starts when the one before it has posted to the board
    finds_accelerators = False  # the verdict waits for its first answer, and names it if nothing is found
    streams = False  # `read` waits for a tool's next output, and is called again at once

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        self.settings = settings
        self.board = board
        self.notes = Notes()

    @abstractmethod
    async def read(self) -> Sequence[AnyReading]:
        """Take the readings, or raise Absent or Failed; after those it is tried again with back-off."""

    def is_resting(self) -> bool:
        """Whether `read` would give nothing now. It is then called only to repeat the status."""
        return False

    def close(self) -> None:  # noqa: B027 - most collectors hold nothing
        """End any child process and thread, without blocking. Called after a failure and at exit."""

    async def unload(self) -> None:  # noqa: B027
        """Give back what outlasts a failure, such as a driver's library. Called once no call is left."""
