"""Finds the ranks that work together, on one node or across many."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import fmean
from typing import NamedTuple

from perfmon.diagnosis.node import NodeDiagnosis
from perfmon.diagnosis.stall import StallWatch
from perfmon.model.devices import Device, name_devices
from perfmon.model.node import NodeState
from perfmon.model.trainer import Trainer
from perfmon.text import clip
from perfmon.units import format_ranges

BUSY_SECONDS = 6.0
LOWEST_IDLE_SHARE = 0.1  # of the limit: stands in for idle power, which is seldom less, until that is seen


@dataclass(eq=False)
class Rank:
    """One device and its holder, for one tick."""

    node: NodeState
    trainer: Trainer | None
    watch: StallWatch
    key: Hashable  # its holder

    def __post_init__(self) -> None:
        self.device: Device = self.watch.device
        self.holder: tuple[str, Hashable] = (self.node.name, self.key)

    @property
    def number(self) -> int | None:
        return self.trainer.family.trainer.rank if self.trainer else None

    @cached_property
    def busy(self) -> float:
        activity = self.device.activity
        return 1 - (activity.idle_share(activity.end - BUSY_SECONDS, activity.end) or 0.0)

    @cached_property
    def watts(self) -> float | None:
        return _recent_mean([reading.power_watts for reading in self.device.readings])

    @cached_property
    def memory_percent(self) -> float | None:
        """How busy its memory is."""
        return _recent_mean([reading.memory_busy_percent for reading in self.device.readings])

    @property
    def effort(self) -> float | None:
        """Its power above idle, as a share of its limit."""
        limit = self.device.reading.power_limit_watts
        if not self.watts or not limit:
            return None
        idle = self.device.power.idle_watts or LOWEST_IDLE_SHARE * limit
        return max(0.0, self.watts - idle) / limit


def _recent_mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return fmean(known) if len(known) > 1 else None


class _Siblings(NamedTuple):
    """Processes of one script under one parent, which no launcher's variables tie together."""

    node: str
    parent: int
    user: str
    script: tuple[str, ...]


def find_launches(nodes: Sequence[NodeDiagnosis]) -> dict[Hashable, list[Rank]]:
    """The held devices that were started together. They may be one run, or a sweep of experiments."""
    launches: dict[Hashable, list[Rank]] = {}
    for diagnosis in nodes:
        node = diagnosis.node
        for holder, (trainer, watches) in diagnosis.groups.items():
            if watches:
                ranks = launches.setdefault(_launch(node, trainer, holder), [])
                ranks += [Rank(node, trainer, watch, holder) for watch in watches]
    return launches


def _launch(node: NodeState, trainer: Trainer | None, holder: Hashable) -> Hashable:
    if not trainer:
        if node.job:
            return f"job {node.job.id}"
        # A vendor's log has no processes to tell by.
        return (node.name, holder) if node.processes.table else node.name
    process, trainers = trainer.family.trainer, node.processes.trainers
    # Rank 0 may have started the others, as in Lightning. Only they then have the launch's variables.
    if launch := node.processes.child_launches.get(process.pid) or process.launch:
        return launch
    if process.parent in trainers:
        process = node.processes.by_pid[process.parent]
    return _Siblings(node.name, process.parent, process.user, _script(process.command))


@lru_cache(maxsize=256)
def _script(command: str) -> tuple[str, ...]:
    return tuple(re.sub(r"\d+", "", command).split()[:2])


def are_one_run(ranks: Sequence[Rank]) -> bool:
    """Experiments started from one batch script all inherit its rank, so the numbers must differ."""
    is_distributed = all(rank.trainer and rank.trainer.family.trainer.distributed for rank in ranks)
    if not is_distributed and any(rank.number is None for rank in ranks):
        return False
    holders = {rank.holder for rank in ranks}
    if len(holders) < 2:
        return False
    return is_distributed or len({rank.number for rank in ranks}) == len(holders)


def spans_nodes(ranks: Sequence[Rank]) -> bool:
    return len({rank.node.name for rank in ranks}) > 1


def name_ranks_devices(ranks: Sequence[Rank], with_node: bool) -> str:
    nodes = {rank.node.name for rank in ranks}
    if len(nodes) > 1:
        return f"{len(ranks)} devices on {len(nodes)} nodes"
    label = name_devices([rank.device for rank in ranks])
    return f"{label} on {nodes.pop()}" if with_node else label


def name_ranks(ranks: Sequence[Rank], everyone: Sequence[Rank]) -> str:
    """Such as "rank 1 (GPU 1)", or only the devices where the ranks are not numbered."""
    devices = name_ranks_devices(ranks, spans_nodes(everyone))
    numbers = {rank.number for rank in ranks if rank.number is not None}
    if any(rank.number is None for rank in ranks):
        return devices
    return f"{'rank' if len(numbers) == 1 else 'ranks'} {clip(format_ranges(numbers), 30)} ({devices})"
