"""Private memory that keeps growing."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from perfmon.causes import Cause
from perfmon.diagnosis.claims import Claim, Subject, Topic
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer
from perfmon.model.views import host_view
from perfmon.text import plural
from perfmon.units import MIB, duration, size, size_of

LEAST_BYTES_PER_SECOND = 0.25 * MIB
TREND_STEPS = 3  # between readings; fewer are no trend
FADING_SHARE = 0.4  # growth that has fallen to this share of its mean is levelling off
COPY_SECONDS = 3.5
SLOW_COPY_SECONDS = 6.0  # a young worker copies a little for some seconds, and then stops
COPY_LIMIT_SHARE = 0.02  # what is left to copy must be at least this much of the limit
LEAK_SECONDS = 14.0
WORKER_LEAK_SECONDS = 45.0  # a healthy worker's allocator grows for its first tens of seconds
# Young processes grow and then level off, so a short trend must be urgent to count.
HORIZON_FACTOR = 120
WARM_UP_SECONDS = 20.0


class _Point(NamedTuple):
    time: float
    bytes: int


class _Growth(NamedTuple):
    since: float
    bytes_per_second: float


class _Room(NamedTuple):
    used_bytes: int
    limit_bytes: int

    def describe(self) -> str:
        return f"{size_of(self.used_bytes, self.limit_bytes)} in use"


def memory_growth(node: NodeState) -> Iterator[Claim]:
    may_be_copying = len(node.processes.worker_memory) > TREND_STEPS
    for trainer in node.processes.trainers.values():
        claim = _copy_on_write(node, trainer) if may_be_copying else None
        if not claim and len(trainer.resident) > TREND_STEPS:
            claim = _any_leak(node, trainer)
        if claim and node.is_our_process(trainer.pid):
            yield claim


def _claim(node: NodeState, trainer: Trainer, growth: _Growth, finding: Finding) -> Claim:
    subject = Subject(Topic.MEMORY, trainer.pid)
    return Claim(node.name, subject, finding, f"process {trainer.pid}", growth.since, node.now)


def _steady_growth(points: Sequence[_Point], least_seconds: float) -> _Growth | None:
    """The latest run of growth, unless it is short or dying away."""
    rates: list[float] = []  # newest first
    start = 0.0
    for new, old in pairwise(reversed(points)):
        rate = (new.bytes - old.bytes) / max(new.time - old.time, 0.001)
        if rate < LEAST_BYTES_PER_SECOND:
            break
        rates.append(rate)
        start = old.time
    if len(rates) < TREND_STEPS or points[-1].time - start < least_seconds:
        return None
    if rates[0] < FADING_SHARE * sum(rates) / len(rates):
        return None
    return _Growth(start, sum(rates[:TREND_STEPS]) / TREND_STEPS)


def _room(node: NodeState) -> _Room | None:
    host = host_view(node)
    if host.memory_used_bytes is None or not host.memory_limit_bytes:
        return None
    return _Room(host.memory_used_bytes, host.memory_limit_bytes)


def _copy_on_write(node: NodeState, trainer: Trainer) -> Claim | None:
    """Resident size stays flat while shared pages turn private, so watch the shared ones dwindle."""
    readings, workers = node.processes.worker_memory, trainer.family.workers
    pid = readings[-1].memory.pid
    if all(worker.pid != pid for worker in workers):
        return None
    unshared = [
        _Point(time, 1024 * (memory.private_kib - memory.resident_kib))
        for time, memory in readings
        if memory.pid == pid
    ]
    growth = _steady_growth(unshared, COPY_SECONDS)
    if not growth:
        return None
    grown_for = unshared[-1].time - growth.since
    is_slow = -unshared[-1].bytes / growth.bytes_per_second > HORIZON_FACTOR * grown_for
    if is_slow and grown_for < SLOW_COPY_SECONDS:
        return None
    to_come = -unshared[-1].bytes * len(workers)
    evidence = [
        f"{plural(len(workers), 'worker')}, each growing {size(growth.bytes_per_second)} a second",
        f"up to {size(to_come)} more to come",
    ]
    if room := _room(node):
        if to_come < COPY_LIMIT_SHARE * room.limit_bytes:
            return None
        evidence.append(room.describe())
    finding = Finding(
        cause=Cause.MEMORY_GROWTH,
        pids=(trainer.pid,),
        summary=f"The workers of process {trainer.pid} keep copying the memory that they share with it",
        evidence=tuple(evidence),
        advice="Keep the dataset's index in NumPy or Arrow arrays, not in Python lists and dicts",
    )
    return _claim(node, trainer, growth, finding)


def _any_leak(node: NodeState, trainer: Trainer) -> Claim | None:
    before, latest = trainer.resident[-2], trainer.resident[-1]
    claim = None
    if latest.trainer_bytes > before.trainer_bytes:
        claim = _trainer_leak(node, trainer)
    if not claim and latest.workers_bytes > before.workers_bytes:
        claim = _worker_leak(node, trainer)
    return claim


def _trainer_leak(node: NodeState, trainer: Trainer) -> Claim | None:
    history = trainer.resident
    growth = _steady_growth([_Point(each.time, each.trainer_bytes) for each in history], LEAK_SECONDS)
    advice = "Look for a list that keeps each step's tensors; store loss.item(), not loss"
    return _leak(node, trainer, growth, "the trainer", advice) if growth else None


def _worker_leak(node: NodeState, trainer: Trainer) -> Claim | None:
    history = trainer.resident
    growth = _steady_growth([_Point(each.time, each.workers_bytes) for each in history], WORKER_LEAK_SECONDS)
    advice = "Look for a cache in the dataset that never evicts"
    return _leak(node, trainer, growth, "its workers", advice) if growth else None


def _leak(node: NodeState, trainer: Trainer, growth: _Growth, where: str, advice: str) -> Claim | None:
    room = _room(node)
    if not room or node.now - trainer.born < WARM_UP_SECONDS:
        return None
    grown_for = node.now - growth.since
    left = max(0, room.limit_bytes - room.used_bytes) / growth.bytes_per_second
    if left > HORIZON_FACTOR * grown_for:
        return None
    finding = Finding(
        cause=Cause.MEMORY_GROWTH,
        pids=(trainer.pid,),
        summary=f"Process {trainer.pid} keeps growing, and will reach the memory limit in {duration(left)}",
        evidence=(
            f"{size(growth.bytes_per_second)} a second for {duration(grown_for)}, in {where}",
            room.describe(),
        ),
        advice=advice,
    )
    return _claim(node, trainer, growth, finding)
