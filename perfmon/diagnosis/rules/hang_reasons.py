"""Why ranks whose devices have gone still are hung, and which of them to look at first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from perfmon.diagnosis.loop import WORKERS_AT_WORK_SHARE, LoopState, loop_state
from perfmon.diagnosis.progress_signs import STEP_CORES, counts_steps, moves_data, takes_steps
from perfmon.diagnosis.rest import FIRST_BATCH_SECONDS, NO_STALL, START_SECONDS
from perfmon.diagnosis.rules.hang_unmeasured import RUN_STACKS, SEE_WHERE
from perfmon.diagnosis.rules.loader import BLOCKED_ON, PLACE_SHARE
from perfmon.diagnosis.runs import Rank, name_ranks
from perfmon.model.devices import Device
from perfmon.model.loader import Loader
from perfmon.model.waits import Shares, Wait
from perfmon.text import plural
from perfmon.units import share

# How long the devices must have been still. A process that computes is given longer: it may get there.
CERTAIN_SECONDS = 6.0  # a process that is ending, or being sampled by a debugger, is over that by then
HANG_SECONDS = 20.0
BUSY_SECONDS = 24.0
LONE_BUSY_SECONDS = 600.0
SETTLE_SECONDS = 1.5  # after the last step, workers still fill their queue
STATE_WINDOW, SIGNS_WINDOW = 6.0, 12.0
LEAST_LOOK_SECONDS, WATCH_SECONDS = 1.5, 7.0  # of probes: to suspect, and to be sure
MOST_ALIKE_RANKS = 64

_PLACES = BLOCKED_ON | {
    Wait.DISK: "on storage",
    Wait.POLL: "on a socket or a pipe",
    Wait.INPUT: "on a socket",
    Wait.STOPPED: "stopped",
}


@dataclass(frozen=True)
class Reason:
    why: str
    stuck: Sequence[Rank]
    pids: tuple[int, ...]
    evidence: tuple[str, ...]
    advice: str
    patience: float = HANG_SECONDS
    has_watched: bool = True  # the processes have been probed for long enough

    @property
    def is_certain(self) -> bool:
        return self.patience <= CERTAIN_SECONDS

    @property
    def can_be_told(self) -> bool:
        return self.patience < math.inf


class _Look(NamedTuple):
    """What sets a rank apart at a glance, by its latest probe."""

    spins: bool
    uses_cpu: bool
    waits: frozenset[Wait]
    worker_waits: frozenset[Wait]


@dataclass(frozen=True)
class _Seen:
    """A rank, and what the probes say of it since it went still."""

    rank: Rank
    loader: Loader | None
    state: LoopState | None
    since: float
    is_presumed: bool = False  # the probes are another rank's, which looks the same

    @property
    def is_active(self) -> bool:
        """Whether its processes show that it is getting somewhere."""
        trainer, node, spins = self.rank.trainer, self.rank.node, self.rank.device.spins
        if not trainer:
            return False
        if counts_steps(trainer, node.now - self.rank.device.still_seconds, node.now):
            return True
        is_computing = self.state == LoopState.COMPUTING and not spins
        if not (is_computing or self.is_presumed) and takes_steps(trainer, self.since, node.now, spins=spins):
            return True
        return not spins and moves_data(node, trainer, self.since)

    @property
    def may_rest(self) -> bool:
        if self.state == LoopState.MAY_SERVE:  # a server at rest leaves its device idle
            return not self.rank.device.spins
        return self.state in NO_STALL

    @property
    def has_begun(self) -> bool:
        """Whether it is past its start-up."""
        trainer = self.rank.trainer
        return self.rank.watch.warm or not trainer or self.rank.node.now - trainer.born >= START_SECONDS


def find_reason(ranks: Sequence[Rank], still: float) -> Reason | None:
    """None if they are at rest, or still at work in a way that their devices do not show."""
    spinning = {rank.holder for rank in ranks if rank.device.spins}
    ranks = [rank for rank in ranks if rank.device.spins or rank.holder not in spinning]
    seen = _see_all(ranks, still)
    certain = _dead(ranks) or _stopped(seen)
    if certain:
        return certain
    if any(each.may_rest or each.is_active for each in seen):
        return None
    idle = [each for each in seen if not each.rank.device.spins]
    reason: Reason | None
    if not idle:
        reason = _all_spin(seen)
    elif spinning:
        reason = _others_spin(idle, ranks)
    else:
        reason = _all_idle(seen)
    if not reason:
        return None
    probed = [each.rank.trainer for each in seen if each.rank.trainer and each.rank.trainer.probed]
    return replace(reason, has_watched=all(trainer.probed_seconds >= WATCH_SECONDS for trainer in probed))


def _see_all(ranks: Sequence[Rank], still: float) -> list[_Seen]:
    """Of thousands of ranks that wait in the same way, the first few speak for the rest."""
    seen = []
    examined: dict[_Look | None, list[_Seen]] = {}
    for rank in ranks:
        alike = examined.setdefault(_look_of(rank), [])
        if len(alike) < MOST_ALIKE_RANKS or not alike[0].loader:
            alike.append(_see(rank, still))
            seen.append(alike[-1])
        else:
            seen.append(_Seen(rank, alike[0].loader, alike[0].state, alike[0].since, is_presumed=True))
    return seen


def _look_of(rank: Rank) -> _Look | None:
    """None if it has not been probed."""
    if not rank.trainer or not rank.trainer.intervals:
        return None
    latest = rank.trainer.intervals[-1]
    works = latest.cpu >= STEP_CORES
    return _Look(rank.device.spins, works, frozenset(latest.main), frozenset(latest.worker_waits))


def _see(rank: Rank, still: float) -> _Seen:
    trainer, now = rank.trainer, rank.node.now
    settled = now - still + SETTLE_SECONDS
    loader = trainer.loader(max(settled, now - STATE_WINDOW)) if trainer else None
    if not trainer or not loader or loader.seconds < LEAST_LOOK_SECONDS:
        return _Seen(rank, None, None, max(settled, now - SIGNS_WINDOW))
    since = max(settled, now - SIGNS_WINDOW, trainer.intervals[0].start)
    return _Seen(rank, loader, loop_state(rank.node, trainer, loader), since)


def _pids(ranks: Sequence[Rank]) -> tuple[int, ...]:
    pids = (pid for rank in ranks for pid in ([rank.trainer.pid] if rank.trainer else rank.device.holders))
    return tuple(dict.fromkeys(pids))


def _subject(stuck: Sequence[Rank], everyone: Sequence[Rank]) -> str:
    """Who is stuck, as the start of a sentence."""
    if len({rank.holder for rank in everyone}) == 1:
        return "the trainer is"
    several = len({rank.holder for rank in stuck}) > 1
    return f"{name_ranks(stuck, everyone)} {'are' if several else 'is'}"


def _dead(ranks: Sequence[Rank]) -> Reason | None:
    dead = []
    for rank in ranks:
        table, holders = rank.node.processes.table, rank.device.holders
        if table and holders and not rank.trainer and set(holders) <= set(table.dead):
            dead.append(rank)
    if not dead:
        return None
    pids = _pids(dead)
    return Reason(
        f"process {pids[0]} is dead, and still holds {name_ranks(dead, ranks)}",
        dead,
        pids,
        ("the driver lists it, and it is a zombie or gone",),
        "End its parent and any children that it left. If the device stays held, the centre must reset it",
        CERTAIN_SECONDS,
    )


def _stopped(seen: Sequence[_Seen]) -> Reason | None:
    stopped = [each.rank for each in seen if each.state == LoopState.STOPPED]
    if not stopped:
        return None
    pids = _pids(stopped)
    return Reason(
        f"{_subject(stopped, [each.rank for each in seen])} stopped",
        stopped,
        pids,
        ("by a signal, such as Ctrl+Z, or by a debugger",),
        f"Let it go on (fg, or kill -CONT {pids[0]}), or end it",
        CERTAIN_SECONDS,
    )


def _spin_evidence(rank: Rank) -> str:
    evidence = f"{rank.device.label} reads {share((rank.device.percent or 0) / 100)} busy"
    watts = rank.device.reading.power_watts
    if watts:
        evidence += f" at {watts:.0f} W"
    if rank.device.power.has_fallen(rank.device.reading):
        evidence += f", down from {rank.device.power.peak_watts:.0f} W"
    return evidence


def _surely_spins(device: Device) -> bool:
    """With no process to ask. A light model leaves gaps between its steps, and a stuck kernel leaves none."""
    if device.power.has_fallen(device.reading):
        return True
    is_unbroken = all(reading.busy_percent == 100 for reading in device.readings)
    return is_unbroken and device.power.is_surely_low(device.reading)


def _all_spin(seen: Sequence[_Seen]) -> Reason:
    ranks = [each.rank for each in seen]
    first = ranks[0]
    process = first.trainer.family.trainer if first.trainer else None
    is_parallel = len(ranks) > 1 or bool(process and (process.distributed or process.rank is not None))
    evidence = [_spin_evidence(first)]
    if all(each.loader and each.rank.trainer and not each.rank.trainer.denied for each in seen):
        has_loader = any(each.rank.trainer and each.rank.trainer.family.workers for each in seen)
        evidence.append("no batch is fetched" if has_loader else "no sign of a step")
        # A light model that has no loader and never sleeps shows no more than a stuck kernel does.
        is_sure = is_parallel or has_loader or first.device.power.has_fallen(first.device.reading)
    else:
        is_sure = all(_surely_spins(rank.device) for rank in ranks)
    if is_parallel:
        why = "every rank spins in a collective"
        advice = f"{RUN_STACKS}: the rank whose stack differs called another collective, or none"
    elif first.trainer:
        why = "its device spins, and does no work"
        advice = f"{RUN_STACKS}: it may wait for a rank elsewhere, or be stuck in a kernel"
    else:
        why = "its device spins for a process that is not here"
        advice = (
            "If its job has ended, ask the centre to reset the device. If not, run perfmon in its container"
        )
    return Reason(why, ranks, _pids(ranks), tuple(evidence), advice, HANG_SECONDS if is_sure else math.inf)


def _others_spin(idle: Sequence[_Seen], ranks: Sequence[Rank]) -> Reason | None:
    computing = [each for each in idle if each.state == LoopState.COMPUTING]
    if any(not each.has_begun for each in computing):
        return None  # one rank often prepares the data while the others wait at a barrier
    reason = _stuck(idle, ranks)
    spinner = next(rank for rank in ranks if rank.device.spins)
    patience = BUSY_SECONDS if computing else reason.patience
    return replace(reason, evidence=(*reason.evidence, _spin_evidence(spinner)), patience=patience)


def _all_idle(seen: Sequence[_Seen]) -> Reason | None:
    ranks = [each.rank for each in seen]
    if any(each.state is None for each in seen):
        return None
    if any(each.state == LoopState.COMPUTING for each in seen):
        computing = [each for each in seen if each.state == LoopState.COMPUTING]
        if not all(each.rank.watch.warm for each in computing):
            return None
        return replace(_stuck(computing, ranks), patience=LONE_BUSY_SECONDS)
    if all(map(_may_be_meant, seen)):
        return None
    # Ranks that sleep in a collective wait on a lock. The one to look at waits for something else.
    odd = [each for each in seen if each.loader and each.loader.loop_in(Wait.FUTEX) < 0.5]
    starved = [each for each in seen if each.state == LoopState.AWAITS_LOADER]
    if any(_workers_are_starting(each) for each in starved):
        return None
    return _stuck(starved or odd or seen, ranks)


def _may_be_meant(seen: _Seen) -> bool:
    """A sleep that follows no training may be all that the program is meant to do."""
    trainer = seen.rank.trainer
    if not trainer or trainer.denied:
        return True
    is_unclear = seen.state in (LoopState.SLEEPING, LoopState.UNKNOWN)
    has_trained = seen.rank.watch.warm or bool(trainer.family.workers and not trainer.family.guessed)
    return is_unclear and not has_trained


def _workers_are_starting(seen: _Seen) -> bool:
    trainer, loader = seen.rank.trainer, seen.loader
    if not trainer or not loader or loader.running < WORKERS_AT_WORK_SHARE:
        return False
    age = seen.rank.node.now - max(trainer.worker_births, default=trainer.born)
    return age < FIRST_BATCH_SECONDS and not seen.rank.watch.warm


def _stuck(seen: Sequence[_Seen], everyone: Sequence[Rank]) -> Reason:
    stuck = [each.rank for each in seen]
    first, subject = seen[0], _subject(stuck, everyone)
    others = len({rank.holder for rank in everyone}) - len({rank.holder for rank in stuck})
    waiting = f", and {plural(others, 'other')} must wait" if others else ""
    trainer, loader = first.rank.trainer, first.loader
    if not trainer or not loader:
        return Reason(f"{subject} stuck{waiting}", stuck, _pids(stuck), (), SEE_WHERE)
    if first.state != LoopState.AWAITS_LOADER:
        doing = f"it is {_doing(loader.cpu, loader.main)}"
        advice = SEE_WHERE
        if not others and loader.loop_in(Wait.SOCKET, Wait.POLL) >= 0.5:
            advice += ". A program that waits for its next task from a queue looks the same"
        return Reason(f"{subject} stuck{waiting}", stuck, _pids(stuck), (doing,), advice)
    workers = trainer.family.workers
    is_busy = loader.running >= WORKERS_AT_WORK_SHARE
    return Reason(
        f"{subject} waiting for a loader that delivers nothing{waiting}",
        stuck,
        (*_pids(stuck), *(worker.pid for worker in workers)),
        (f"{plural(len(workers), 'worker')} {_doing(loader.running, loader.worker_waits)}",),
        f"{RUN_STACKS}, to see what the workers wait for. A time-out on the DataLoader would end such a wait",
        BUSY_SECONDS if is_busy else HANG_SECONDS,
    )


def _doing(cores: float, waits: Shares) -> str:
    if cores >= 0.5:
        return f"at {share(cores)} CPU"
    kind = max(_PLACES, key=lambda kind: waits.get(kind, 0.0))
    if waits.get(kind, 0.0) < PLACE_SHARE:
        return "asleep"
    return _PLACES[kind] if kind == Wait.STOPPED else f"asleep {_PLACES[kind]}"
