"""Dips that have a cause of their own: the trainer saves, replaces its workers, or evaluates."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from perfmon.causes import Cause
from perfmon.diagnosis.evidence import Stall
from perfmon.diagnosis.loop import LoopState, loop_state
from perfmon.diagnosis.stall import ALIKE, PAUSE_SECONDS, SUDDEN_SECONDS, StallWatch
from perfmon.model.activity import DIP_SECONDS, Activity, Dip
from perfmon.model.loader import Loader
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait
from perfmon.units import duration, share, size

EDGE_SECONDS = 0.17  # a dip's first and last moments lie in the samples beside it
BIRTH_SLACK_SECONDS = 1.0  # new workers may start while the last batches are still being used
SAVE_BYTES = 4e6
SAVE_CONTRAST = 4.0  # over what the trainer writes at other times
USUAL_WRITE_READINGS = 20
SETTLE_SECONDS = 1.5  # after a dip ends, the readings that explain it have all arrived
LONGEST_OPEN_SECONDS = 60.0  # a dip's explanation is not revised for longer
FIRST_HOLD_SECONDS = 6.0
WORTH_TELLING_SHARE = 0.05
LATE_FACTOR = 1.5  # of the period: a series has ended when the next dip is this late
WAITING_SHARE = 0.4  # of a dip, for the loop to count as waiting for its loader
BUSY_WORKER_SHARE = 0.5
LEAST_LOOK_SECONDS = 0.3
COMPUTING_CORES, COMPUTING_PART = 0.8, 0.5  # a loop this busy, for this much of a dip, is the cause of it
# Between two pauses lie many steps: they show, or there is surely time for them.
STEPS_SECONDS, SURELY_STEPS_SECONDS = 1.4, 4.0
STEP_GAP_SHARE = 0.005  # idle
STEP_WAKEUPS = 4.0  # a second


@dataclass
class Pause:
    dip: Dip
    cause: Cause
    written: int = 0
    loader: Loader | None = None  # what the probes saw during it


class PauseRhythm(NamedTuple):
    period: float
    share: float  # of the time, that the pauses take


class Pauses:
    """One trainer's explained dips."""

    def __init__(self) -> None:
        self.known: deque[Pause] = deque(maxlen=8)
        self._settled = 0.0  # dips that began before this need no second look

    def update(self, trainer: Trainer, watch: StallWatch, node: NodeState | None = None) -> None:
        """Without `node`, only saves and restarts are told."""
        activity = watch.device.activity
        if not watch.warm or watch.began is None:
            return
        if not activity.dips or activity.dips[-1].start <= self._settled:
            return
        for dip in activity.dips:
            if dip.start <= max(self._settled, watch.began) or dip.seconds < DIP_SECONDS:
                continue
            found = _save_or_restart(trainer, dip)
            if node and not found:
                found = self._other_work(node, trainer, watch, dip)
            self._keep(dip, found)
            if activity.end - dip.end > SETTLE_SECONDS or (found and dip.seconds > LONGEST_OPEN_SECONDS):
                self._settled = dip.start

    def _keep(self, dip: Dip, found: Pause | None) -> None:
        known = next((pause for pause in self.known if pause.dip is dip), None)
        if found and not known:
            self.known.append(found)
        elif found and known:
            known.cause, known.written, known.loader = found.cause, found.written, found.loader
        elif known and known.cause == Cause.PERIODIC_PAUSE:  # more looks have shown otherwise
            self.known.remove(known)

    def _other_work(self, node: NodeState, trainer: Trainer, watch: StallWatch, dip: Dip) -> Pause | None:
        """A recurring dip in which the loop is busy with something of its own."""
        earlier = _earlier_alike(watch, dip)
        loader = _loader_during(trainer, dip)
        if not earlier or not loader or loader.seconds < LEAST_LOOK_SECONDS or trainer.denied:
            return None
        if self.known and self.known[-1].cause != Cause.PERIODIC_PAUSE and dip.open:
            return None  # probably one more of those, whose writes or workers have yet to show
        if not _lies_between_steps(trainer, watch, earlier, dip):
            return None
        idle = watch.device.activity.idle_share(*_probed_span(trainer, dip)) or 1.0
        if not _is_own_work(node, trainer, loader, idle):
            return None
        if not self.known:  # it came before the probes began, and gives the period
            self.known.append(Pause(earlier, Cause.PERIODIC_PAUSE))
        return Pause(dip, Cause.PERIODIC_PAUSE, loader=loader)

    def series(self) -> list[Pause]:
        """The latest pause, and those before it with the same cause."""
        return [pause for pause in self.known if pause.cause == self.known[-1].cause]

    def rhythm(self, activity: Activity) -> PauseRhythm | None:
        series = self.series()
        if len(series) < 2:
            return None
        period = median(later.dip.start - earlier.dip.start for earlier, later in pairwise(series))
        whole = [_length(pause.dip, activity) for pause in series if not pause.dip.open]
        return PauseRhythm(period, min(1.0, median(whole) / period))

    def is_current(self, activity: Activity) -> bool:
        if not self.known:
            return False
        last, rhythm = self.known[-1].dip, self.rhythm(activity)
        quiet = activity.end - last.end
        if rhythm and rhythm.share >= WORTH_TELLING_SHARE:
            return quiet <= LATE_FACTOR * rhythm.period - last.seconds + SETTLE_SECONDS
        return last.seconds >= SUDDEN_SECONDS - EDGE_SECONDS and quiet <= FIRST_HOLD_SECONDS

    def seconds_between(self, activity: Activity, start: float, end: float) -> float:
        """Idle time in explained dips, and in one that has begun on schedule and is not explained yet."""
        if not self.known:
            return 0.0
        dips = [pause.dip for pause in self.known]
        if activity.dips and activity.dips[-1] is not dips[-1]:
            latest = activity.dips[-1]
            is_young = latest.seconds < 2 * dips[-1].seconds and activity.end - latest.end <= SETTLE_SECONDS
            if is_young and self.is_current(activity):
                dips.append(latest)
        spans = ((max(start, dip.start - EDGE_SECONDS), min(end, dip.end + EDGE_SECONDS)) for dip in dips)
        return sum(activity.idle_seconds(first, last) for first, last in spans if last > first)


def _length(dip: Dip, activity: Activity) -> float:
    return max(dip.seconds, activity.idle_seconds(dip.start - EDGE_SECONDS, dip.end + EDGE_SECONDS))


def _loader_during(trainer: Trainer, dip: Dip) -> Loader | None:
    return trainer.loader(dip.start, lambda interval: interval.overlap(dip.start, dip.end))


def _probed_span(trainer: Trainer, dip: Dip) -> tuple[float, float]:
    """The start and end of the probes' intervals that lie mostly in a dip or, failing those, touch it."""
    touching = [interval for interval in trainer.intervals if interval.overlap(dip.start, dip.end)]
    inside = [each for each in touching if 2 * each.overlap(dip.start, dip.end) >= each.seconds] or touching
    return inside[0].start, inside[-1].end


def _save_or_restart(trainer: Trainer, dip: Dip) -> Pause | None:
    births = [born for born in trainer.worker_births if dip.start - BIRTH_SLACK_SECONDS <= born <= dip.end]
    written = 0
    if writes := trainer.written(dip.start - EDGE_SECONDS, dip.end):
        # A parent inherits the count of what its dead workers sent it.
        written = writes.stored_bytes if births else max(writes.sent_bytes, writes.stored_bytes)
    is_saving = written >= SAVE_BYTES and _stands_out(trainer, dip, written)
    restarts_late = bool(births) and births[0] > (dip.start + dip.end) / 2
    if is_saving and (not births or restarts_late):
        return Pause(dip, Cause.CHECKPOINT, written)
    if births and trainer.family.workers and not _computes_after(trainer, max(births), dip):
        return Pause(dip, Cause.WORKER_RESTART)
    return None


def _computes_after(trainer: Trainer, last_birth: float, dip: Dip) -> bool:
    """Then the loop is not waiting for the new workers, as in a validation pass with costly metrics."""
    rest = trainer.loader(last_birth, lambda interval: interval.overlap(last_birth, dip.end))
    if not rest or dip.end - last_birth < COMPUTING_PART * dip.seconds:
        return False
    return rest.seconds >= LEAST_LOOK_SECONDS and rest.cpu >= COMPUTING_CORES and rest.wait < WAITING_SHARE


def _stands_out(trainer: Trainer, dip: Dip, written: int) -> bool:
    """A trainer that logs all the time, or that is waiting for its loader, is not saving."""
    loader = _loader_during(trainer, dip)
    if loader and trainer.family.workers:
        is_waiting = loader.wait > WAITING_SHARE * min(1.0, dip.seconds)
        if is_waiting and loader.running > BUSY_WORKER_SHARE:
            return False
    rates = []
    for earlier, later in pairwise(list(trainer.writes)[-USUAL_WRITE_READINGS:]):
        before, old = earlier.time, earlier.writes
        after, new = later.time, later.writes
        if after > before and (after < dip.start - EDGE_SECONDS or before > dip.end):
            grown = max(new.sent_bytes - old.sent_bytes, new.stored_bytes - old.stored_bytes)
            rates.append(grown / (after - before))
    if not rates:
        return False
    usual = sorted(rates)[len(rates) // 4]  # low, since other saves may be among them
    return written / (dip.seconds + 1) >= SAVE_CONTRAST * usual


def _earlier_alike(watch: StallWatch, dip: Dip) -> Dip | None:
    """The last dip before this one that was as long as this one is, or may yet be."""
    if dip.seconds < PAUSE_SECONDS and not dip.open:
        return None
    shortest = max(PAUSE_SECONDS, dip.seconds / ALIKE)
    for other in reversed(watch.device.activity.dips):
        is_earlier = (watch.began or 0.0) <= other.start < dip.start
        if is_earlier and other.seconds >= shortest and (dip.open or other.seconds <= ALIKE * dip.seconds):
            return other
    return None


def _lies_between_steps(trainer: Trainer, watch: StallWatch, earlier: Dip, dip: Dip) -> bool:
    """A gap after every long step is the loop's ordinary work, and no pause."""
    start, end = earlier.end + 2 * EDGE_SECONDS, dip.start - 2 * EDGE_SECONDS
    stretch = dip.start - earlier.end
    if stretch < STEPS_SECONDS:
        return False
    if stretch >= SURELY_STEPS_SECONDS or (trainer.family.workers and not trainer.family.guessed):
        return True
    if (watch.device.activity.idle_share(start, end) or 0.0) >= STEP_GAP_SHARE:
        return True
    inside = [each for each in trainer.intervals if each.start >= earlier.end and each.end <= dip.start]
    return any((interval.loop_wakeups or 0) >= STEP_WAKEUPS for interval in inside)


def _is_own_work(node: NodeState, trainer: Trainer, loader: Loader, idle: float) -> bool:
    """A wait on a lock is not: that is how a loop waits for its loader's threads, or for another rank."""
    state = loop_state(node, trainer, loader, idle)
    if state == LoopState.AWAITS_LOADER:
        return loader.has_batches_ready  # then it polls a socket of its own
    if loader.loop_in(Wait.FUTEX) >= WAITING_SHARE * idle:
        return False
    return state in (LoopState.COMPUTING, LoopState.BLOCKED, LoopState.SLEEPING, LoopState.ON_STORAGE)


def pause_finding(stall: Stall, pauses: Pauses, period: float | None) -> Finding:
    series = pauses.series()
    last = next((pause for pause in reversed(series) if not pause.dip.open), series[-1])
    length = duration(_length(last.dip, stall.devices[0].activity))
    dips = f"dips of {length} every {duration(period)}" if period else f"a dip of {length}"
    evidence: list[str | None]
    if last.cause == Cause.CHECKPOINT:
        why = "training stops while the trainer saves"
        evidence = [f"the trainer wrote {size(last.written)} during the last dip"]
        advice = stall.framework.save_less
    elif last.cause == Cause.WORKER_RESTART:
        why = "training stops while new loader workers start"
        evidence, loader = _restart_evidence(stall, last)
        advice = stall.framework.persistent_workers.format(loader=loader)
    else:
        why = "training pauses for other work, such as evaluation or logging"
        evidence = _pause_evidence(series)
        advice = f"{stall.framework.pause_less}; it is not the loader"
    period = round(period, 1) if period else None
    return stall.finding(last.cause, why, [dips, *evidence], advice, period_seconds=period)


def _restart_evidence(stall: Stall, pause: Pause) -> tuple[list[str | None], str]:
    """And which loader it is. The training loader's workers outlive a validation loader's."""
    workers = stall.trainer.family.workers if stall.trainer else ()
    before_dip = pause.dip.start - BIRTH_SLACK_SECONDS
    if any(stall.node.processes.born(worker) < before_dip for worker in workers):
        return ["new worker processes began with each, beside others that stay"], "the validation loader"
    if not workers:
        return ["new worker processes began with each, and soon ended"], "the validation loader"
    return ["new worker processes began with each"], "the DataLoader"


def _pause_evidence(series: list[Pause]) -> list[str | None]:
    loader = next((pause.loader for pause in reversed(series) if pause.loader), None)
    busy = f"in them the trainer is at {share(loader.cpu)} CPU" if loader else None
    return [busy, "it neither waits for data nor saves"]
