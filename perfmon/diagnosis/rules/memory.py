"""Private memory that keeps growing."""

from collections.abc import Iterator
from itertools import pairwise

from perfmon.diagnosis.claims import Claim
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer
from perfmon.model.views import host_view
from perfmon.text import plural
from perfmon.units import MIB, duration, size, size_of

LEAST_BYTES_PER_SECOND = 0.25 * MIB
COPY_SECONDS = 3.5
COPY_LIMIT_SHARE = 0.02  # what is left to copy must be at least this much of the limit
LEAK_SECONDS = 14.0
WORKER_LEAK_SECONDS = 45.0  # a healthy worker's allocator grows for its first tens of seconds
# Young processes grow and then level off, so a short trend must be urgent to count.
HORIZON_FACTOR = 120
WARM_UP_SECONDS = 20.0


def memory_growth(node: NodeState) -> Iterator[Claim]:
    for trainer in node.processes.trainers.values():
        found = _copy_on_write(node, trainer) or _leak(node, trainer, False) or _leak(node, trainer, True)
        if found and node.is_our_process(trainer.pid):
            since, finding = found
            yield Claim(
                node.name, ("memory", trainer.pid), finding, f"process {trainer.pid}", since, node.now
            )


def _steady_growth(points: list[tuple[float, int]], least_seconds: float) -> tuple[float, float] | None:
    """The start and rate of the latest run of growth, unless it is short or dying away."""
    rates: list[float] = []
    start = 0.0
    for (after, new), (before, old) in pairwise(reversed(points)):
        rate = (new - old) / max(after - before, 0.001)
        if rate < LEAST_BYTES_PER_SECOND:
            break
        rates.append(rate)
        start = before
    if len(rates) < 3 or points[-1][0] - start < least_seconds or rates[0] < 0.4 * sum(rates) / len(rates):
        return None
    return start, sum(rates[:3]) / 3


def _room(node: NodeState) -> tuple[int, int] | None:
    host = host_view(node)
    used, limit = host.memory_used_bytes, host.memory_limit_bytes
    return None if used is None or not limit else (used, limit)


def _copy_on_write(node: NodeState, trainer: Trainer) -> tuple[float, Finding] | None:
    """Resident size stays flat while shared pages turn private, so watch the shared ones dwindle."""
    readings = node.processes.worker_memory
    if len(readings) < 4:
        return None
    pid, workers = readings[-1][1].pid, trainer.family.workers
    if all(worker.pid != pid for worker in workers):
        return None
    copied = [(time, 1024 * (m.private_kib - m.resident_kib)) for time, m in readings if m.pid == pid]
    if not (growth := _steady_growth(copied, COPY_SECONDS)):
        return None
    since, rate = growth
    room, to_come = _room(node), -copied[-1][1] * len(workers)
    if room and to_come < COPY_LIMIT_SHARE * room[1]:
        return None
    return since, Finding(
        cause="memory-growth",
        pids=(trainer.pid,),
        summary=f"The workers of process {trainer.pid} keep copying the memory that they share with it",
        evidence=(
            f"{plural(len(workers), 'worker')}, each growing {size(rate)} a second",
            f"up to {size(to_come)} more to come",
            *([f"{size_of(*room)} in use"] if room else []),
        ),
        advice="Keep the dataset's index in NumPy or Arrow arrays, not in Python lists and dicts",
    )


def _leak(node: NodeState, trainer: Trainer, in_workers: bool) -> tuple[float, Finding] | None:
    history, column = trainer.resident, 2 if in_workers else 1
    if len(history) < 4 or history[-1][column] - history[-2][column] < LEAST_BYTES_PER_SECOND / 4:
        return None
    points = [(time, workers if in_workers else own) for time, own, workers in history]
    growth = _steady_growth(points, WORKER_LEAK_SECONDS if in_workers else LEAK_SECONDS)
    if not growth or node.now - trainer.born < WARM_UP_SECONDS or not (room := _room(node)):
        return None
    since, rate = growth
    left = max(0, room[1] - room[0]) / rate
    if left > HORIZON_FACTOR * (node.now - since):
        return None
    if in_workers:
        where, advice = "its workers", "Look for a cache in the dataset that never evicts"
    else:
        where, advice = (
            "the trainer",
            "Look for a list that keeps each step's tensors; store loss.item(), not loss",
        )
    return since, Finding(
        cause="memory-growth",
        pids=(trainer.pid,),
        summary=f"Process {trainer.pid} keeps growing, and will reach the memory limit in {duration(left)}",
        evidence=(
            f"{size(rate)} a second for {duration(node.now - since)}, in {where}",
            f"{size_of(*room)} in use",
        ),
        advice=advice,
    )
