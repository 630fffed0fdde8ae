"""Tells a device that is idle by design from one that is kept waiting."""

from perfmon.diagnosis.evidence import Case, Stall
from perfmon.diagnosis.stall import StallWatch
from perfmon.model.node import NodeState
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait

REST_SECONDS = 30.0
START_SECONDS = 30.0  # a first batch may take this long
BUSY_PERCENT = 85


def excuse(stall: Stall, case: Case | None) -> str | None:
    """Why an idle device is no stall, if there is a reason: compiling or resting."""
    pause = stall.devices[0].activity.pause
    long_rest = bool(pause and pause.seconds >= REST_SECONDS and stall.one_pause)
    if not case:
        return "resting" if long_rest else None
    cpu = stall.node.processes.cpu
    if any(cpu.get(process.pid, 1.0) > 0.1 for process in case.trainer.family.compilers):
        return "compiling"
    loader = case.during
    if (
        loader.running + loader.disk >= 0.05
        or loader.main.get(Wait.DISK)
        or _peers_are_busy(stall.node, case.trainer)
    ):
        return None
    # A notebook or a server that waits for its user. It may spin while the device works.
    waits_for_input = loader.main.get(Wait.INPUT, 0.0) >= 0.6 * case.idle and loader.cpu < 1.15 - case.idle
    does_nothing = long_rest and loader.cpu < 0.05 and not (case.workers and case.waits)
    return "resting" if waits_for_input or does_nothing else None


def is_overdue(node: NodeState, trainer: Trainer, watch: StallWatch) -> bool:
    """Whether a device that was never seen working is stalled all the same, as when we attach to a hang."""
    loader = trainer.loader(node.now - 4)
    if not loader or node.now - max(trainer.worker_births, default=trainer.born) < START_SECONDS:
        return False
    if (watch.device.activity.idle_share(node.now - 4, node.now) or 0.0) < 0.8:
        return False
    if _peers_are_busy(node, trainer) or (loader.main.get(Wait.DISK, 0.0) >= 0.9 and loader.cpu < 0.02):
        return True
    # Workers with nothing to do sleep in poll.
    at_work = loader.running + loader.disk > 0.05 or loader.worker_waits.get(Wait.POLL, 0.0) < 0.5
    return bool(trainer.family.workers) and not trainer.family.guessed and at_work and loader.wait >= 0.8


def _peers_are_busy(node: NodeState, trainer: Trainer) -> bool:
    """Ranks of one launch rest together. If the others spin, this one is holding them up."""
    own = trainer.family.trainer
    if not own.launch or own.rank is None:
        return False
    others = (other.family.trainer for other in node.processes.trainers.values())
    peers = {other.pid for other in others if other.launch == own.launch and other.rank != own.rank}
    return any(
        device.measured and (device.percent or 0) >= BUSY_PERCENT and not peers.isdisjoint(device.holders)
        for device in node.devices.by_id.values()
    )
