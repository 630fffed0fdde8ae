"""What one screenful is drawn from, and what the user has chosen to see of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from perfmon.diagnosis.episodes import Episode
from perfmon.model.snapshot import NodeView, Role, Snapshot
from perfmon.monitor import Trends
from perfmon.ui.listing import Kind


@dataclass(frozen=True)
class Frame:
    snapshot: Snapshot
    node: NodeView
    trends: Trends
    trends_of: Callable[[str], Trends]  # any other node's
    episodes: Sequence[Episode]
    time: float
    wall: float


@dataclass
class Choices:
    view: str = "dashboard"
    node: str | None = None
    target: tuple[str, str] | None = None  # of the detail views: a kind (gpu, rdu or process) and an id
    chosen: object = None  # the highlighted row's key
    scroll: int = 0
    sort: str = "cpu"
    filter: str = ""
    workers: bool = False  # list each loader worker
    skip_idle: bool = False
    ascii_only: bool = False
    stack: str = ""


@dataclass
class Drawn:
    """A view's lines, with the keys of the rows that can be chosen, in order."""

    lines: list[list[tuple[str, str]]]
    keys: list[object] = field(default_factory=list)


def chosen_pid(node: NodeView, choices: Choices) -> int | None:
    """The chosen process, a worker or holder of what is chosen, or else the one under suspicion."""
    match choices.target if choices.view in ("detail", "stack") else choices.chosen:
        case (Kind.PROCESS, str(pid), *_):
            return int(pid)
        case (Kind.WORKERS, str(pid), *_):
            workers = [process for process in node.processes if process.trainer == int(pid)]
            return max(workers, key=lambda worker: worker.cpu_percent or 0).pid if workers else None
        case (Kind.GPU | Kind.RDU | Kind.NODE, str(device), *_):
            return next((p.pid for p in node.processes if any(device in held for held in p.devices)), None)
    suspects = [pid for finding in node.findings for pid in finding.pids]
    trainers = [process.pid for process in node.processes if process.role == Role.TRAINER]
    return next(iter(suspects + trainers), None)
