"""What one screenful is drawn from, and what the user has chosen to see of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from perfmon.diagnosis.claims import Episode
from perfmon.model.snapshot import NodeView, Snapshot
from perfmon.monitor import Trends


@dataclass(frozen=True)
class Frame:
    snapshot: Snapshot
    node: NodeView
    trends: Trends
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
