"""What a vendor's folder, or a batch system's, offers to the rest of perfmon.

The lists of them are in `accelerators.py` and `batch_systems.py`. Every start imports each entry, so an entry
imports its collectors only once it has seen a sign of its source.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfmon.collectors.base import Absent, Collector, LatestReadings, Notes, Settings
from perfmon.samples import AnyReading
from perfmon.samples.job import Scheduler
from perfmon.samples.topology import Endpoint

JOB = "ID"  # in a command, it stands for the id of each of the user's jobs


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    # If its output can name users, jobs or programs: the tool's own words, with spaces between them. Every
    # other word is then replaced, apart from keys and units.
    vocabulary: str | None = None
    lines: int | None = None  # how many to wait for, if it never ends
    is_wrapped: bool = False  # it breaks long lines in mid-word, with a newline and a tab


@dataclass(frozen=True)
class RawOutput:
    """What `perfmon doctor --bundle` saves of a source."""

    commands: tuple[Command, ...] = ()
    folder: str | None = None  # where its tools are, if not on PATH
    files: tuple[str, ...] = ()  # glob patterns
    open_devices: tuple[str, ...] = ()  # glob patterns of the device files whose fdinfo matters


@dataclass(frozen=True)
class Vendor:
    name: str  # the `vendor` of its devices' readings
    collectors: Callable[
        [Settings, LatestReadings, Path], list[Collector]
    ]  # the path is where sysfs is mounted
    device_files: tuple[str, ...] = ()  # glob patterns; whoever computes on a device has one of these open
    # Its tool's link matrix, in which its devices are GPU0, GPU1... Raises Absent or Failed.
    ask_for_links: Callable[[Notes], Awaitable[list[Endpoint]]] | None = None
    raw_output: RawOutput = RawOutput()


@dataclass(frozen=True)
class Placement:
    """Where a job runs."""

    id: str  # as the batch system's collector names it
    hosts: tuple[str, ...]
    obstacle: str | None = None  # why it cannot be followed, as it reads after "job 7": "is queued"
    has_ended: bool = False


@dataclass(frozen=True)
class BatchSystem:
    words: Scheduler
    job_id: re.Pattern[str]  # what users may give to --job
    is_installed: Callable[[], bool]
    collector: Callable[[Settings, LatestReadings], Collector]
    running_jobs: Callable[[], Awaitable[list[str]]]  # the ids of this user's. Raises Failed.
    # For --job to reach a job's nodes through ssh. Raises Failed. None where srun reaches them.
    locate: Callable[[str], Awaitable[Placement]] | None = None
    raw_output: RawOutput = RawOutput()


class Missing(Collector):
    """Takes the place of a collector whose source is not here, so that `perfmon doctor` can say so."""

    def __init__(
        self,
        settings: Settings,
        board: LatestReadings,
        name: str,
        why: str,
        *,
        finds_accelerators: bool = True,
    ) -> None:
        super().__init__(settings, board)
        self.name = name
        self.finds_accelerators = finds_accelerators
        self._why = why

    async def read(self) -> Sequence[AnyReading]:
        raise Absent(self._why)
