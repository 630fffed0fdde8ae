"""Makes a node's state smaller, for a viewer that holds that of a thousand.

The last seconds stay whole, and they are what the rules judge by. Of counters, fewer readings are kept the
older they are, which still gives their totals over longer times.
"""

import sys
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import force_setattr

from perfmon.model.node import NodeState
from perfmon.model.timeline import Timeline
from perfmon.model.trainer import Resident, TimedWrites
from perfmon.samples import AnyReading
from perfmon.samples.devices import Gpus
from perfmon.samples.processes import Processes

Timed = TypeVar("Timed", TimedWrites, Resident)
Item = TypeVar("Item")


class Retention(NamedTuple):
    """Seconds."""

    whole: float
    spacing: float  # of what is older
    oldest: float


ACTIVITY = Retention(40, 30, 900)
WRITES = Retention(14, 30, 150)
RESIDENT = Retention(16, 45, 300)
KEPT_MOVES = 12  # of a step counter
CHART_POINTS = 45
_GPU_TEXTS = ("id", "name", "pci_address")
_PROCESS_TEXTS = ("name", "user", "command", "cores", "launch")


def thin(node: NodeState, timeline: Timeline) -> None:
    for device in node.devices.by_id.values():
        device.activity.keep_only(_kept(device.activity.times, node.now, ACTIVITY))
        _shorten(device.history, CHART_POINTS)
        _shorten(device.power_history, CHART_POINTS)
    for trainer in node.processes.trainers.values():
        _thin(trainer.writes, node.now, WRITES)
        _thin(trainer.resident, node.now, RESIDENT)
        trainer.progress.keep_last(KEPT_MOVES)
    _shorten(timeline.points, CHART_POINTS)
    _shorten(timeline.steps, CHART_POINTS)


def share_texts(reading: AnyReading | None) -> None:
    """Each reading comes with its own copy of the same names and commands. Its value does not change."""
    if isinstance(reading, Gpus):
        _intern(reading.gpus, _GPU_TEXTS)
    elif isinstance(reading, Processes):
        _intern(reading.processes, _PROCESS_TEXTS)


def _intern(records: Sequence[object], fields: Sequence[str]) -> None:
    for field in fields:
        for record in records:
            if text := getattr(record, field):
                force_setattr(record, field, sys.intern(text))  # type: ignore[arg-type]


def _kept(times: Sequence[float], now: float, retention: Retention) -> list[int]:
    """The positions of the times to keep. The newest always is."""
    kept = []
    due = now - retention.oldest
    for position, time in enumerate(times):
        if time >= due or time >= now - retention.whole or position == len(times) - 1:
            kept.append(position)
            due = time + retention.spacing
    return kept


def _thin(entries: deque[Timed], now: float, retention: Retention) -> None:
    kept = [entries[position] for position in _kept([entry.time for entry in entries], now, retention)]
    entries.clear()
    entries.extend(kept)


def _shorten(items: deque[Item], length: int) -> None:
    while len(items) > length:
        items.popleft()
