"""Tells a device that is idle by design from one that is kept waiting."""

from perfmon.diagnosis.evidence import Case, Stall
from perfmon.diagnosis.loop import WORKERS_AT_WORK_SHARE, LoopState, loop_state
from perfmon.diagnosis.stall import StallWatch
from perfmon.model.node import NodeState
from perfmon.model.snapshot import DeviceState
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait

REST_SECONDS = 30.0
FIRST_BATCH_SECONDS = 30.0
START_SECONDS = 120.0  # after this, a job that has not begun is no longer starting
RECENT_SECONDS = 4.0
NEARLY_ALWAYS = 0.8
BUSY_PERCENT = 85

# The states of a loop whose idle device is no stall, and what that device is then called.
NO_STALL = {
    LoopState.COMPILING: DeviceState.COMPILING,
    LoopState.AWAITS_INPUT: DeviceState.RESTING,
    LoopState.MAY_SERVE: DeviceState.IDLE,
}


def idle_by_design(stall: Stall, case: Case | None) -> DeviceState | None:
    """Why a device that has been working is idle and yet not stalled, if there is a reason."""
    if case:
        return NO_STALL.get(loop_state(stall.node, case.trainer, case.during, case.idle))
    # A vendor's log has no processes to ask, and most long gaps in one lie between jobs or cells.
    pause = stall.devices[0].activity.pause
    if not stall.node.processes.table and pause and pause.seconds >= REST_SECONDS and stall.one_pause:
        return DeviceState.RESTING
    return None


def state_before_work(node: NodeState, trainer: Trainer | None, watch: StallWatch) -> DeviceState:
    """Of a held device that has not been seen to work in earnest."""
    loader = trainer.loader(node.now - RECENT_SECONDS) if trainer else None
    if trainer and loader:
        idle = watch.device.activity.idle_share(node.now - RECENT_SECONDS, node.now)
        by_design = NO_STALL.get(loop_state(node, trainer, loader, idle or 1.0))
        if by_design:
            return by_design
    if _age(node, trainer, watch) < START_SECONDS or (
        trainer and not loader and len(watch.device.readings) < 4
    ):
        return DeviceState.STARTING
    return DeviceState.IDLE if node.processes.table else DeviceState.RESTING


def _age(node: NodeState, trainer: Trainer | None, watch: StallWatch) -> float:
    """How long its holder has had to begin."""
    if watch.was_free:
        return node.now - watch.device.held_since
    if trainer:
        return node.now - trainer.born
    return START_SECONDS if watch.began is None else node.now - watch.began


def is_overdue(node: NodeState, trainer: Trainer, watch: StallWatch) -> bool:
    """Whether a device that was never seen working is stalled all the same, as when we attach in a pause."""
    loader = trainer.loader(node.now - RECENT_SECONDS)
    started = max(trainer.worker_births, default=trainer.born)
    if not loader or node.now - started < FIRST_BATCH_SECONDS:
        return False
    if (watch.device.activity.idle_share(node.now - RECENT_SECONDS, node.now) or 0.0) < NEARLY_ALWAYS:
        return False
    state = loop_state(node, trainer, loader)
    if state in NO_STALL:
        return False
    if _peers_are_busy(node, trainer):
        return True
    if state == LoopState.AWAITS_LOADER:
        # Workers with nothing to do sleep in poll.
        at_work = loader.running + loader.disk > WORKERS_AT_WORK_SHARE
        return at_work or loader.worker_waits.get(Wait.POLL, 0.0) < 0.5
    is_at_work = state in (LoopState.COMPUTING, LoopState.ON_STORAGE)
    return is_at_work and _age(node, trainer, watch) >= START_SECONDS


def _peers_are_busy(node: NodeState, trainer: Trainer) -> bool:
    """Ranks of one launch rest together. If the others spin, this one is holding them up."""
    own = trainer.family.trainer
    if not own.launch or own.rank is None:
        return False
    others = (other.family.trainer for other in node.processes.trainers.values())
    peers = {other.pid for other in others if other.launch == own.launch and other.rank != own.rank}
    return any(
        device.measured and (device.percent or 0) >= BUSY_PERCENT and not peers.isdisjoint(device.users)
        for device in node.devices.by_id.values()
    )
