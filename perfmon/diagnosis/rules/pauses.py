"""Dips that have a cause of their own: the trainer saving, or its workers being replaced."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from perfmon.causes import Cause
from perfmon.diagnosis.evidence import Stall
from perfmon.diagnosis.stall import SUDDEN_SECONDS, StallWatch
from perfmon.model.activity import DIP_SECONDS, Activity, Dip
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer
from perfmon.units import duration, size

EDGE_SECONDS = 0.17  # a dip's first and last moments lie in the samples beside it
SAVE_ADVICE = "Save less often, or in the background (torch.distributed.checkpoint.async_save)"
SAVE_BYTES = 4e6
SAVE_CONTRAST = 4.0  # over what the trainer writes at other times
SETTLE_SECONDS = 1.5  # after a dip ends, the readings that explain it have all arrived
FIRST_HOLD_SECONDS = 6.0
WORTH_TELLING_SHARE = 0.05


@dataclass
class Pause:
    dip: Dip
    cause: Cause
    written: int = 0


class Pauses:
    """One trainer's explained dips."""

    def __init__(self) -> None:
        self.known: deque[Pause] = deque(maxlen=8)
        self._settled = 0.0  # dips that began before this need no second look

    def update(self, trainer: Trainer, watch: StallWatch) -> None:
        activity = watch.device.activity
        if (
            not watch.warm
            or watch.began is None
            or not activity.dips
            or activity.dips[-1].start <= self._settled
        ):
            return
        for dip in activity.dips:
            if dip.start <= max(self._settled, watch.began) or dip.seconds < DIP_SECONDS:
                continue
            known = next((pause for pause in self.known if pause.dip is dip), None)
            if found := _explain(trainer, dip):
                if known:
                    known.cause, known.written = found.cause, found.written
                else:
                    self.known.append(found)
            if activity.end - dip.end > SETTLE_SECONDS or (known and dip.seconds > 60):
                self._settled = dip.start

    def series(self) -> list[Pause]:
        """The latest pause, and those before it with the same cause."""
        return [pause for pause in self.known if pause.cause == self.known[-1].cause]

    def rhythm(self, activity: Activity) -> tuple[float, float] | None:
        """Their period, and the share of time that they take."""
        series = self.series()
        if len(series) < 2:
            return None
        period = median(b.dip.start - a.dip.start for a, b in pairwise(series))
        whole = [_length(pause.dip, activity) for pause in series if not pause.dip.open]
        return period, min(1.0, median(whole) / period)

    def is_current(self, activity: Activity) -> bool:
        if not self.known:
            return False
        last, rhythm = self.known[-1].dip, self.rhythm(activity)
        quiet = activity.end - last.end
        if rhythm and rhythm[1] >= WORTH_TELLING_SHARE:
            return quiet <= 1.5 * rhythm[0] - last.seconds + SETTLE_SECONDS
        return last.seconds >= SUDDEN_SECONDS - 0.2 and quiet <= FIRST_HOLD_SECONDS

    def seconds_between(self, activity: Activity, start: float, end: float) -> float:
        """Idle time in explained dips, and in one that has begun on schedule and is not explained yet."""
        dips = [pause.dip for pause in self.known]
        if dips and activity.dips and (latest := activity.dips[-1]) is not dips[-1]:
            young = latest.seconds < 2 * dips[-1].seconds and activity.end - latest.end <= SETTLE_SECONDS
            dips += [latest] if young and self.is_current(activity) else []
        spans = ((max(start, dip.start - EDGE_SECONDS), min(end, dip.end + EDGE_SECONDS)) for dip in dips)
        return sum(activity.idle_seconds(first, last) for first, last in spans if last > first)


def _length(dip: Dip, activity: Activity) -> float:
    return max(dip.seconds, activity.idle_seconds(dip.start - EDGE_SECONDS, dip.end + EDGE_SECONDS))


def _explain(trainer: Trainer, dip: Dip) -> Pause | None:
    births = [born for born in trainer.worker_births if dip.start - 1 <= born <= dip.end]
    _, sent, stored = trainer.written(dip.start - EDGE_SECONDS, dip.end) or (0.0, 0, 0)
    written = stored if births else max(sent, stored)  # a parent inherits what its dead workers sent it
    saving = written >= SAVE_BYTES and _stands_out(trainer, dip, written)
    if births and not (saving and births[0] > (dip.start + dip.end) / 2):
        return Pause(dip, Cause.WORKER_RESTART) if trainer.family.workers else None
    return Pause(dip, Cause.CHECKPOINT, written) if saving else None


def _stands_out(trainer: Trainer, dip: Dip, written: int) -> bool:
    """A trainer that logs all the time, or that is waiting for its loader, is not saving."""
    loader = trainer.loader(dip.start, lambda m: max(0.0, min(m.end, dip.end) - max(m.start, dip.start)))
    if (
        loader
        and trainer.family.workers
        and loader.wait > 0.4 * min(1.0, dip.seconds)
        and loader.running > 0.5
    ):
        return False
    rates = sorted(
        max(new.sent_bytes - old.sent_bytes, new.stored_bytes - old.stored_bytes) / (after - before)
        for (before, old), (after, new) in pairwise(list(trainer.writes)[-20:])
        if after > before and (after < dip.start - EDGE_SECONDS or before > dip.end)
    )
    usual = rates[len(rates) // 4] if rates else None
    return usual is not None and written / (dip.seconds + 1) >= SAVE_CONTRAST * usual


def pause_finding(stall: Stall, pauses: Pauses, period: float | None) -> Finding:
    series = pauses.series()
    last = next((pause for pause in reversed(series) if not pause.dip.open), series[-1])
    length = duration(_length(last.dip, stall.devices[0].activity))
    dips = f"dips of {length} every {duration(period)}" if period else f"a dip of {length}"
    period = round(period, 1) if period else None
    if last.cause == Cause.CHECKPOINT:
        return stall.finding(
            Cause.CHECKPOINT,
            "training stops while the trainer saves",
            [dips, f"the trainer wrote {size(last.written)} during the last dip"],
            SAVE_ADVICE,
            period_seconds=period,
        )
    return stall.finding(
        Cause.WORKER_RESTART,
        "training stops while new loader workers start",
        [dips, "new worker processes began with each"],
        "Set persistent_workers=True on the DataLoader",
        period_seconds=period,
    )
