"""Readings of how far each trainer has come."""

from perfmon.samples.record import Reading, Record
from perfmon.words import Word


class StepSource(Word):
    """In the order in which they are believed."""

    TQDM = "tqdm"
    KERAS = "keras"
    LOADER = "loader"  # batches, of which an optimiser's step may take several
    TENSORBOARD = "tensorboard"


class StepCount(Record, frozen=True, array_like=True):
    """One counter of one trainer. A trainer may have several: two loaders, or nested bars."""

    pid: int
    source: StepSource
    key: int  # the same for as long as it is the same bar, loader or file
    count: int
    total: int | None = None
    of_epoch: bool = False  # it starts again with each epoch
    age_seconds: float = 0.0  # since it stood at this count, where the source tells


class StepCounts(Reading, frozen=True, tag="step_counts"):
    counts: tuple[StepCount, ...]
