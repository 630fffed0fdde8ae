"""A hang told from the processes alone, on a device whose activity cannot be read."""

from perfmon.causes import Cause
from perfmon.diagnosis.claims import Claim, Subject, Topic
from perfmon.diagnosis.loop import LoopState, loop_state
from perfmon.diagnosis.progress_signs import moves_data, takes_steps
from perfmon.model.devices import name_devices
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer

HANG_SECONDS = 22.0
WINDOW_SECONDS = 4.0
WHOLE_SHARE = 0.95  # a loop that waits for a slow loader still takes steps
# A loop that sleeps anywhere else may be waiting for a long step on its device.
_WHY = {
    LoopState.STOPPED: "the trainer is stopped",
    LoopState.AWAITS_LOADER: "the trainer is waiting for a loader that delivers nothing",
}

RUN_STACKS = "Run perfmon stacks before you end it"
SEE_WHERE = f"{RUN_STACKS}, to see where"


class UnmeasuredHang:
    def __init__(self) -> None:
        self._since: float | None = None

    def claim(self, node: NodeState, trainer: Trainer) -> Claim | None:
        devices = [device for device in node.devices.by_id.values() if trainer.pid in device.users]
        state = _stuck_state(node, trainer) if devices else None
        if not state:
            self._since = None
            return None
        since = self._since = self._since or node.now - WINDOW_SECONDS
        if node.now - since < HANG_SECONDS:
            return None
        label = name_devices(devices)
        finding = Finding(
            cause=Cause.HANG,
            devices=tuple(device.id for device in devices),
            pids=(trainer.pid, *(worker.pid for worker in trainer.family.workers)),
            summary=f"The job is hung: {_WHY[state]}",
            reason=_WHY[state],
            evidence=(f"no step for {node.now - since:.0f} s", f"{label}: judged from the processes alone"),
            advice=SEE_WHERE,
            lost_percent=100.0,
        )

        def loss(start: float, end: float) -> dict[str, float]:
            return {f"pid {trainer.pid}": end - start}

        return Claim(node.name, Subject(Topic.HANG, trainer.pid), finding, label, since, node.now, loss)


def _stuck_state(node: NodeState, trainer: Trainer) -> LoopState | None:
    start = node.now - WINDOW_SECONDS
    loader = trainer.loader(start)
    if not loader or trainer.denied:
        return None
    state = loop_state(node, trainer, loader)
    if state == LoopState.STOPPED:
        return state
    if state != LoopState.AWAITS_LOADER or loader.wait < WHOLE_SHARE or loader.is_blind:
        return None
    has_moved = (trainer.progress.moved_at or 0.0) > start
    if has_moved or takes_steps(trainer, start, node.now, spins=False) or moves_data(node, trainer, start):
        return None
    return state
