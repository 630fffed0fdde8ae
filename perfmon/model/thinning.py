"""Makes a node's state smaller, for a viewer that holds that of a thousand.

The last seconds stay whole, and they are what the rules judge by. Of counters, fewer readings are kept the
older they are, which still gives their totals over longer times.
"""

import sys
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import force_setattr

from perfmon.model.loader import ProbeInterval
from perfmon.model.node import NodeState
from perfmon.model.timeline import Timeline
from perfmon.model.trainer import Resident, TimedWrites
from perfmon.samples import AnyReading
from perfmon.samples.devices import Gpus
from perfmon.samples.processes import Probes, Processes

Timed = TypeVar("Timed", TimedWrites, Resident)


class Retention(NamedTuple):
    """Seconds."""

    whole: float
    spacing: float  # of what is older
    oldest: float


ACTIVITY = Retention(40, 30, 900)
WRITES = Retention(8, 40, 120)
RESIDENT = Retention(16, 45, 300)
KEPT_MOVES = 12  # of a step counter
CHART_POINTS = 30
_STEADY_GPU_FIELDS = (
    "id",
    "name",
    "pci_address",
    "processes",
    "memory_used_bytes",
    "memory_total_bytes",
    "power_limit_watts",
    "sm_clock_mhz",
    "max_sm_clock_mhz",
    "memory_clock_mhz",
)
_PROCESS_TEXTS = ("name", "user", "command", "cores", "launch")


def thin(node: NodeState, timeline: Timeline) -> None:
    for device in node.devices.by_id.values():
        device.activity.keep_only(_kept(device.activity.times, node.now, ACTIVITY))
        device.history = deque(device.history, CHART_POINTS)
        device.power_history = deque(map(_shared, device.power_history), CHART_POINTS)
    for trainer in node.processes.trainers.values():
        trainer.writes = _thin(trainer.writes, node.now, WRITES)
        trainer.resident = _thin(trainer.resident, node.now, RESIDENT)
        trainer.progress.keep_last(KEPT_MOVES)
    timeline.points = deque(timeline.points, CHART_POINTS)
    timeline.steps = deque(timeline.steps, CHART_POINTS)


def compact(node: NodeState, reading: AnyReading | None) -> None:
    """Call once the node has the reading. What it repeats is then held only once."""
    if isinstance(reading, Gpus):
        for gpu in node.devices.gpus:
            if len(gpu.readings) > 1:
                _share_fields(gpu.readings[-2], gpu.readings[-1], _STEADY_GPU_FIELDS)
    elif isinstance(reading, Processes):
        _intern(reading.processes, _PROCESS_TEXTS)
        node.processes.forget_quiet_rows()
    elif isinstance(reading, Probes):
        for trainer in node.processes.trainers.values():
            _share_unchanged(trainer.intervals)


def _share_fields(earlier: Struct, record: Struct, fields: Sequence[str]) -> None:
    for field in fields:
        value = getattr(earlier, field)
        if value == getattr(record, field):
            force_setattr(record, field, value)


def _share_unchanged(intervals: deque[ProbeInterval]) -> None:
    """In a hang every rank is probed, and each probe finds what the one before it did."""
    if len(intervals) > 1:
        _share_fields(intervals[-2], intervals[-1], ProbeInterval.__struct_fields__)


@lru_cache(maxsize=4096)
def _shared(watts: int | None) -> int | None:
    """One object for each value, as Python has only for the numbers up to 256."""
    return watts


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


def _thin(entries: deque[Timed], now: float, retention: Retention) -> deque[Timed]:
    positions = _kept([entry.time for entry in entries], now, retention)
    return deque((entries[position] for position in positions), entries.maxlen)
