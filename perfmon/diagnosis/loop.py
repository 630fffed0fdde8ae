"""What a trainer's loop is doing while its device has no work."""

import re
from enum import Enum, auto

from perfmon.model.loader import Loader
from perfmon.model.node import NodeState
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait
from perfmon.samples.processes import Sockets

MOSTLY = 0.5  # of the device's idle time
AT_WORK_CORES = 0.1
WORKERS_AT_WORK_SHARE = 0.05
COMPUTING_SHARE = 0.3  # of the idle time
SERVER_CORES = 0.15  # beyond what it may spend spinning while the device works
SERVER_WAKEUPS = 0.8  # a second: Python's servers poll twice a second, and a stuck client never wakes
BATCH_WAKEUPS = 3.0  # a second
WHOLLY_IDLE_SHARE = 0.9
# The ranks of these spin, or wait in a collective, between requests.
SERVER_PROGRAM = re.compile(
    r"(\S*python\S* (-m )?)?(\S*/)?"  # the program or module itself, not a folder, a script or a flag
    r"(?P<server>vllm|sglang|tritonserver|text-generation|ollama|trtllm)\b(?!\S*(/|\.py))",
    re.IGNORECASE,
)


class LoopState(Enum):
    STOPPED = auto()  # by a signal or a debugger
    COMPILING = auto()
    AWAITS_INPUT = auto()  # a notebook or a server
    MAY_SERVE = auto()  # it listens, and sleeps where a server and a deadlocked trainer both would
    AWAITS_LOADER = auto()
    COMPUTING = auto()
    ON_STORAGE = auto()
    BLOCKED = auto()  # on a lock, a socket, a subprocess or the driver
    SLEEPING = auto()  # on a timer, or on something else that may be meant
    UNKNOWN = auto()


def loop_state(node: NodeState, trainer: Trainer, loader: Loader, idle: float = 1.0) -> LoopState:
    """`idle` is the device's idle share over the time that `loader` covers."""
    family, cpu = trainer.family, node.processes.cpu
    if loader.loop_in(Wait.STOPPED) > MOSTLY:
        return LoopState.STOPPED
    if any(cpu.get(process.pid, 1.0) > AT_WORK_CORES for process in family.compilers):
        return LoopState.COMPILING
    if at_rest := _rest_state(trainer, loader, idle):
        return at_rest
    if family.workers and loader.wait >= MOSTLY * idle:
        return LoopState.AWAITS_LOADER
    helpers_cpu = sum(cpu.get(process.pid, 0.0) for process in family.helpers)
    if loader.cpu + loader.queued + helpers_cpu >= COMPUTING_SHARE * idle:
        return LoopState.COMPUTING
    return _sleep_state(trainer, loader, idle)


def _sleep_state(trainer: Trainer, loader: Loader, idle: float) -> LoopState:
    if loader.loop_in(Wait.DISK) >= MOSTLY * idle:
        return LoopState.ON_STORAGE
    if loader.is_blind:
        return LoopState.UNKNOWN
    if loader.loop_in(Wait.TIMER) >= MOSTLY * idle:
        return LoopState.SLEEPING
    has_peer = bool(trainer.family.helpers or (trainer.sockets and trainer.sockets.outgoing))
    if loader.loop_in(Wait.POLL) >= MOSTLY * idle and not has_peer:
        return LoopState.SLEEPING  # Python before 3.11 sleeps in select()
    return LoopState.BLOCKED


def _rest_state(trainer: Trainer, loader: Loader, idle: float) -> LoopState | None:
    """Rest is a claim too: the loop itself must be seen to wait for its user."""
    family = trainer.family
    has_named_workers = bool(family.workers) and not family.guessed
    if not has_named_workers and SERVER_PROGRAM.match(family.trainer.command):
        return LoopState.AWAITS_INPUT
    if loader.running + loader.disk >= WORKERS_AT_WORK_SHARE or loader.cpu >= 1 - idle + SERVER_CORES:
        return None
    sockets = trainer.sockets or Sockets(listening=0, outgoing=0)
    if _is_interactive(trainer, loader, sockets, idle):
        return LoopState.AWAITS_INPUT
    if not sockets.listening or (has_named_workers and not loader.is_blind):
        return None
    return _listener_state(trainer, loader, sockets, idle)


def _is_interactive(trainer: Trainer, loader: Loader, sockets: Sockets, idle: float) -> bool:
    if loader.loop_in(Wait.INPUT) >= MOSTLY * idle:
        # A loader written with asyncio sleeps in an event loop too, but calls out or wakes for each batch.
        takes_batches = loader.loop_wakeups >= BATCH_WAKEUPS and idle < WHOLLY_IDLE_SHARE
        return bool(sockets.listening) or not (sockets.outgoing or takes_batches)
    # With no child and nothing arriving, a pipe is its standard input.
    family = trainer.family
    is_alone = not family.helpers and not family.workers and not family.trainer.distributed
    return is_alone and loader.loop_in(Wait.CHILD) >= MOSTLY * idle and loader.loop_wakeups < SERVER_WAKEUPS


def _listener_state(trainer: Trainer, loader: Loader, sockets: Sockets, idle: float) -> LoopState | None:
    """A trainer may listen too: for its ranks, or to serve its metrics from another thread."""
    is_distributed = trainer.family.trainer.distributed
    if loader.loop_in(Wait.POLL) >= MOSTLY * idle:
        if trainer.probe and trainer.probe.loop_thread:  # the main thread sleeps, and may be the stuck one
            return LoopState.MAY_SERVE
        if not sockets.outgoing and not is_distributed:
            return LoopState.AWAITS_INPUT
        another_serves = loader.thread_waits.get(Wait.POLL, 0.0) >= MOSTLY
        is_serving = loader.loop_wakeups >= SERVER_WAKEUPS and not another_serves
        return LoopState.AWAITS_INPUT if is_serving else None
    if is_distributed:
        return None
    if loader.is_blind:
        return LoopState.MAY_SERVE if not sockets.outgoing or loader.loop_wakeups < SERVER_WAKEUPS else None
    threads_load = sum(loader.thread_waits.get(kind, 0.0) for kind in (Wait.DISK, Wait.TIMER, Wait.CHILD))
    if sockets.outgoing or threads_load >= MOSTLY:
        return None
    waits_on_lock = loader.loop_in(Wait.FUTEX) >= MOSTLY * idle
    only_sleeps = loader.loop_in(Wait.TIMER) >= MOSTLY * idle and loader.loop_wakeups < BATCH_WAKEUPS
    return LoopState.MAY_SERVE if waits_on_lock or only_sleeps else None
