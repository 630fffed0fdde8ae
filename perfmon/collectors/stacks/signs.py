"""What the other collectors' latest readings show of each trainer, for the trigger."""

from perfmon.collectors.stacks.trigger import STILL_SHARE, Signs
from perfmon.model.families import Family
from perfmon.model.waits import Wait, shares_by_kind
from perfmon.samples.devices import Gpu, Tile
from perfmon.samples.processes import TrainerProbe
from perfmon.samples.progress import StepCounts

RECENT_SAMPLES = 12  # two seconds of NVML's; its first reading goes much further back
MOSTLY = 0.5
SPIN_IDLE_SHARE = 0.05


def idle_share(devices: list[Gpu | Tile]) -> float | None:
    """Of the idlest."""
    busy = []
    for device in devices:
        recent = device.recent_sm_percent[-RECENT_SAMPLES:]
        percent = sum(recent) / len(recent) if recent else device.busy_percent
        if percent is not None:
            busy.append(percent)
    return 1 - min(busy) / 100 if busy else None


def loader_wait(family: Family, probe: TrainerProbe) -> float:
    if not family.workers:
        return 0.0
    return shares_by_kind(probe.looks).get(Wait.POLL if probe.pin_cpu_ms is None else Wait.FUTEX, 0.0)


class Steps:
    """Which trainers have counters of steps, and which of those moved at the last reading."""

    def __init__(self) -> None:
        self.counted: set[int] = set()
        self.moving: set[int] = set()
        self._reading: StepCounts | None = None

    def update(self, reading: StepCounts | None) -> None:
        if reading is None or reading is self._reading:
            return
        before = (
            {(each.pid, each.key, each.count) for each in self._reading.counts} if self._reading else set()
        )
        self._reading = reading
        self.counted = {each.pid for each in reading.counts}
        self.moving = {each.pid for each in reading.counts if (each.pid, each.key, each.count) not in before}


def signs_of(family: Family, probe: TrainerProbe, idle: float | None, steps: Steps) -> Signs:
    trainer = family.trainer
    waits = shares_by_kind(probe.looks)
    at_rest = waits.get(Wait.INPUT, 0.0) > MOSTLY
    has_peers = trainer.distributed or trainer.rank is not None
    if idle is None:
        seems_stuck = trainer.pid in steps.counted
    elif idle >= STILL_SHARE:
        seems_stuck = waits.get(Wait.RUNNING, 0.0) < MOSTLY  # one that computes is profiled instead
    else:
        seems_stuck = has_peers and idle <= SPIN_IDLE_SHARE  # it is probed, so it may be spinning
    return Signs(
        lost=loader_wait(family, probe) if idle is None else idle,
        may_hang=seems_stuck and not at_rest and trainer.pid not in steps.moving,
        at_rest=at_rest,
    )
