"""What a rule returns: a finding, what it is about, and what it has cost."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from perfmon.causes import SEVERITIES, Cause, Severity
from perfmon.model.snapshot import Finding
from perfmon.words import Word

UNNAMED = Cause.HOST_STALL
LOSS_STEP_PERCENT = 15  # losses are compared in steps this coarse, so that the order of findings holds still

# Seconds lost between two times, by device id or, with no device, by "pid N".
Loss = Callable[[float, float], dict[str, float]]


class Topic(Word):
    STALL = "stall"
    PAUSES = "pauses"
    STRAGGLER = "straggler"
    MPI = "mpi"
    HANG = "hang"
    LOADS = "loads"
    CLOCKS = "clocks"
    UNUSED = "unused"
    MEMORY = "memory"
    FAULT = "fault"


class Subject(Struct, frozen=True):
    """Each has one finding at a time, and keeps its episode from tick to tick."""

    topic: Topic
    key: Hashable  # which holder, device or run


def no_loss(start: float, end: float) -> dict[str, float]:
    return {}


@dataclass(frozen=True)
class Claim:
    """One tick's finding, before the episode log has steadied it."""

    node: str
    subject: Subject
    finding: Finding
    label: str  # its devices, for people
    since: float
    until: float  # how far its readings go
    loss: Loss = no_loss
    dips: tuple[float, ...] = ()  # when recent periodic dips began
    busy_loss: Loss = no_loss  # the part of `loss` in which a device read busy: spinning, or slowed


class Order(NamedTuple):
    """Sorts the worst finding first."""

    severity: Severity
    loss: int
    is_unnamed: bool


def severity(finding: Finding) -> Order:
    loss_steps = round((finding.lost_percent or 0) / LOSS_STEP_PERCENT)
    level = SEVERITIES.get(finding.cause, Severity.STALL)
    if finding.mild:
        level = Severity.MILD_PEERS if level == Severity.PEERS else Severity.MILD
    elif level == Severity.FAULT and finding.is_warning:
        level = Severity.LONE_FAULT
    return Order(level, -loss_steps, finding.cause == UNNAMED)
