"""A run's steady step rate, with its start-up set apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfmon.model.node import NodeState
from perfmon.model.progress import Steady
from perfmon.model.trainer import Trainer
from perfmon.reports.figures import digits, phrases, seconds
from perfmon.samples.progress import StepSource

LEAST_SECONDS = 4.0
LEAST_COUNTED = 0.9  # of the time from the first step to the last
NOTICE_SECONDS = 4.0  # a counter is read twice before it is seen to move
LATE_SECONDS = 5.0  # a recording that began later than this after the trainer missed its start-up
MOST_TRAINERS = 256


@dataclass(frozen=True)
class Steps:
    """The field names are the JSON's keys."""

    steps_per_second: float
    source: StepSource
    steady_seconds: float
    start_up_seconds: float | None  # until the first step
    by_source: dict[str, float]  # two runs are compared by a source that both have

    def in_words(self) -> str:
        counted = "batches" if self.source == StepSource.LOADER else "steps"
        steady = f"{digits(self.steps_per_second)} {counted} a second for {seconds(self.steady_seconds)}"
        start_up = self.start_up_seconds is not None and f"after {seconds(self.start_up_seconds)} of start-up"
        return phrases([f"{steady} ({self.source})", start_up])


class StepLog:
    """Keeps the trainers that took steps, as the model forgets one when it ends."""

    def __init__(self) -> None:
        self._trainers: dict[Trainer, bool] = {}  # whether each held a device
        self._has_holder = False  # whether any trainer did, with steps or without

    def note(self, nodes: Sequence[NodeState]) -> None:
        for node in nodes:
            trainers = node.processes.trainers
            unsure = [
                trainer
                for trainer in trainers.values()
                if trainer.progress.steady and not self._trainers.get(trainer)
            ]
            holding = node.holding_trainers() if unsure else set()
            self._has_holder |= bool(holding)
            for trainer in unsure:
                if node.is_our_process(trainer.pid):
                    self._trainers[trainer] = trainer.pid in holding
        if len(self._trainers) > MOST_TRAINERS:
            kept = sorted(self._trainers, key=self._weight, reverse=True)[:MOST_TRAINERS]
            self._trainers = {trainer: self._trainers[trainer] for trainer in kept}

    def pass_over(self, nodes: Sequence[NodeState]) -> None:
        """The steps so far are no part of the run."""
        for node in nodes:
            for trainer in node.processes.trainers.values():
                trainer.progress.steady.clear()

    def _weight(self, trainer: Trainer) -> tuple[bool, float]:
        return self._trainers[trainer], max(steady.seconds for steady in trainer.progress.steady.values())

    def steps(self, began: float) -> Steps | None:
        """Those of the trainer that ran longest. Ranks step together, so their rates are not added."""
        if not self._trainers:
            return None
        trainer = max(self._trainers, key=self._weight)
        held_a_device, longest = self._weight(trainer)
        if self._has_holder and not held_a_device:
            return None  # they are a bystander's steps
        counted = {
            source: steady
            for source in StepSource
            if (steady := trainer.progress.steady.get(source))
            if _is_whole(steady) and steady.seconds >= longest / 2
        }
        if not counted:
            return None
        rates = {str(source): round(steady.steps / steady.seconds, 4) for source, steady in counted.items()}
        source, steady = next(iter(counted.items()))
        unnoticed = min(NOTICE_SECONDS, steady.steps_before / rates[source])
        start_up = round(max(0.0, steady.start - unnoticed - min(began, trainer.born)), 1)
        saw_start = trainer.born >= began - LATE_SECONDS
        return Steps(rates[source], source, round(steady.seconds, 1), start_up if saw_start else None, rates)


def _is_whole(steady: Steady) -> bool:
    """A rate with holes at each change of loader would leave out just the pauses."""
    return steady.steps > 0 and steady.seconds >= max(
        LEAST_SECONDS, LEAST_COUNTED * (steady.end - steady.start)
    )
