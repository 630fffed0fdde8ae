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
# The ranks of these spin, or wait in a collective, between requests.
_SERVER_PROGRAMS = re.compile(r"\b(vllm|sglang|tritonserver|text-generation|ollama|trtllm)", re.IGNORECASE)


class LoopState(Enum):
    STOPPED = auto()  # by a signal or a debugger
    COMPILING = auto()
    AWAITS_INPUT = auto()  # a notebook or a server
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
    if _awaits_input(trainer, loader, idle):
        return LoopState.AWAITS_INPUT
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


def _awaits_input(trainer: Trainer, loader: Loader, idle: float) -> bool:
    family = trainer.family
    has_named_workers = bool(family.workers) and not family.guessed
    if not has_named_workers and _SERVER_PROGRAMS.search(family.trainer.command):
        return True
    if loader.running + loader.disk >= WORKERS_AT_WORK_SHARE or loader.cpu >= 1 - idle + SERVER_CORES:
        return False
    sockets = trainer.sockets or Sockets(listening=0, outgoing=0)
    if loader.loop_in(Wait.INPUT) >= MOSTLY * idle:
        return bool(sockets.listening) or not sockets.outgoing  # else it is a client, written with asyncio
    if loader.loop_in(Wait.CHILD) >= MOSTLY * idle:
        # With no child and nothing arriving, the pipe is its standard input.
        is_alone = not family.helpers and not family.trainer.distributed
        return is_alone and loader.loop_wakeups < SERVER_WAKEUPS
    if not sockets.listening or (has_named_workers and not loader.is_blind):
        return False
    return _is_server(trainer, loader, sockets, idle)


def _is_server(trainer: Trainer, loader: Loader, sockets: Sockets, idle: float) -> bool:
    """Of a process that listens."""
    if loader.loop_in(Wait.POLL) >= MOSTLY * idle and loader.loop_wakeups >= SERVER_WAKEUPS:
        return True
    if trainer.family.trainer.distributed:  # every rank listens for the others
        return False
    if loader.is_blind:
        return not sockets.outgoing or loader.loop_wakeups < SERVER_WAKEUPS
    loading = sum(loader.thread_waits.get(kind, 0.0) for kind in (Wait.DISK, Wait.TIMER, Wait.CHILD))
    waits = loader.loop_in(Wait.POLL, Wait.FUTEX, Wait.TIMER) >= MOSTLY * idle
    return waits and not sockets.outgoing and loading < MOSTLY
