"""What every reader makes and every renderer draws. Its strings are untrusted text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from perfmon.model.profile import Branch

Point = tuple[float, float | None]  # None is a gap
Row = Sequence[str | float | None]


@dataclass(frozen=True)
class Verdict:
    summary: str
    evidence: Sequence[str] = ()
    advice: str | None = None
    cause: str | None = None  # None: nothing is wrong, or nothing can be told
    doubtful: bool = False  # no cause is known, and yet it is no good news
    where: str | None = None  # the line of code

    def as_finding(self) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "devices": [],
            "pids": [],
            "summary": self.summary,
            "evidence": list(self.evidence),
            "advice": self.advice,
        }


@dataclass(frozen=True)
class Facts:
    title: str
    rows: Sequence[tuple[str, str]]  # a label and a sentence
    detail: bool = False  # left out of the one-screen text


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # those that matter most first: the screen may drop the last
    words: int = 1  # how many leading columns are words; the rest are figures
    detail: bool = False


@dataclass(frozen=True)
class Share:
    label: str
    fraction: float
    amount: str
    useful: bool = False


@dataclass(frozen=True)
class Shares:
    """How a whole divides."""

    title: str
    rows: Sequence[Share]
    detail: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Mapping[str, Sequence[Point]]
    guides: Sequence[str] = ()  # the series that are references, not measurements
    unjoined: Sequence[str] = ()  # as text, only their points: a line would cover the other series
    log_x: bool = False
    log_y: bool = False
    bars: bool = False
    y_top: float | None = None
    detail: bool = True
    stalls: Sequence[tuple[float, float]] = ()  # stretches of x to shade


@dataclass(frozen=True)
class Tree:
    """Functions, each under its caller, with their shares of the time."""

    title: str
    rows: Sequence[Branch]
    detail: bool = True


Block = Facts | Table | Shares | Chart | Tree


@dataclass(frozen=True)
class Figure:
    """A headline number, which `compare` sets beside another run's."""

    label: str
    value: float | None
    show: Callable[[float | None], str]
    minor: bool = False  # worth a row only if it is not minor in the other run
    is_total: bool = False  # it grows with the length of a recording


@dataclass
class Document:
    kind: str
    title: str
    subtitle: str
    verdict: Verdict
    blocks: list[Block]
    data: dict[str, Any]  # the JSON
    figures: Sequence[Figure] = ()
    rows: Iterable[Row] = ()  # the CSV, header first
    processors: Mapping[str, float] = field(default_factory=dict)  # by what they are: GPUs, ranks, cores
    flops: float | None = None  # the measured rates that a roofline needs, per second
    bandwidth: float | None = None

    @property
    def seconds(self) -> float | None:
        """How long the run took or, for SambaTune, one step of it."""
        return self.data.get("real_seconds") or self.data.get("end_to_end_seconds")


def rows_of(records: Sequence[Mapping[str, Any]]) -> list[Row]:
    """CSV rows from records that all have the same keys."""
    return [list(records[0]), *(list(record.values()) for record in records)] if records else []
