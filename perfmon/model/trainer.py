"""One trainer's recent history: where its time went, what it wrote, when its workers were born."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from perfmon.model.families import Family
from perfmon.model.waits import shares_by_kind
from perfmon.samples.processes import TrainerProbe, Writes

KEEP_SECONDS = 16.0
ACTIVE_SHARE = 0.25  # a worker with less than this of the busiest one's demand is not part of this loader


class Moment(NamedTuple):
    """One interval of close looks. Shares are of that interval."""

    start: float
    end: float
    cpu: float  # of the whole trainer process
    queued: float
    pin_cpu: float | None
    main: dict[str, float]  # by kind of wait
    workers: dict[int, tuple[float, float, float]]  # running, queued, major faults a second
    worker_waits: dict[str, float]
    ready_batches: int | None


@dataclass(frozen=True)
class Loader:
    """Means over some moments."""

    seconds: float  # their total weight
    cpu: float
    queued: float
    pin_cpu: float | None
    main: dict[str, float]
    active: tuple[int, ...]  # the workers that the next five figures describe
    running: float
    worker_queued: float
    disk: float
    faults: float
    worker_waits: dict[str, float]
    ready: float | None  # how often a worker had finished batches in hand

    @property
    def wait(self) -> float:
        """Where the main thread sleeps when it waits for a batch."""
        return self.main.get("poll" if self.pin_cpu is None else "futex", 0.0)

    @property
    def asleep(self) -> float:
        return max(0.0, 1 - self.running - self.worker_queued - self.disk)


class Trainer:
    def __init__(self, family: Family, born: float) -> None:
        self.family = family
        self.born = born
        self.denied = False
        self.moments: deque[Moment] = deque()
        self.writes: deque[tuple[float, Writes]] = deque(maxlen=150)
        self.worker_births: deque[float] = deque(maxlen=64)
        self.resident: deque[tuple[float, int, int]] = deque(maxlen=60)  # the trainer's and the workers'
        self._probe: tuple[float, TrainerProbe] | None = None

    @property
    def pid(self) -> int:
        return self.family.trainer.pid

    @property
    def probed(self) -> bool:
        return self._probe is not None

    def add_probe(self, time: float, seconds: float, probe: TrainerProbe, cpu: Mapping[int, float]) -> None:
        previous, self._probe = self._probe, (time, probe)
        self.denied = probe.denied
        if not previous or not probe.looks or seconds <= 0 or time - previous[0] > 1.5 * seconds + 0.5:
            return
        before, milliseconds = previous[1], 1000 * seconds

        def share(new: int | None, old: int | None) -> float:
            return 0.0 if new is None or old is None else max(0, new - old) / milliseconds

        earlier = {worker.pid: worker for worker in before.workers}
        workers = {
            new.pid: (
                cpu[new.pid],
                share(new.queued_ms, old.queued_ms),
                max(0, new.major_faults - old.major_faults) / seconds,
            )
            for new in probe.workers
            if (old := earlier.get(new.pid)) and new.pid in cpu
        }
        self.moments.append(
            Moment(
                time - seconds,
                time,
                cpu.get(probe.pid, 0.0),
                share(probe.queued_ms, before.queued_ms),
                None if probe.pin_cpu_ms is None else share(probe.pin_cpu_ms, before.pin_cpu_ms),
                shares_by_kind(probe.looks),
                workers,
                shares_by_kind(probe.worker_looks),
                probe.ready_batches,
            )
        )
        while self.moments[0].end < time - KEEP_SECONDS:
            self.moments.popleft()

    def loader(self, since: float, weigh: Callable[[Moment], float] | None = None) -> Loader | None:
        """Average the moments that end after `since`, each by its length times `weigh`."""
        weighted = [
            (moment, weight)
            for moment in self.moments
            if moment.end > since
            and (weight := (moment.end - moment.start) * (weigh(moment) if weigh else 1)) > 0
        ]
        return _average(weighted) if weighted else None

    def written(self, start: float, end: float) -> tuple[float, int, int] | None:
        """Seconds, bytes sent and bytes stored, over the readings that enclose a span."""
        if not self.writes or self.writes[0][0] >= end:
            return None
        first = next((entry for entry in reversed(self.writes) if entry[0] <= start), self.writes[0])
        last = next((entry for entry in self.writes if entry[0] >= end), self.writes[-1])
        if last[0] <= first[0]:
            return None
        return (
            last[0] - first[0],
            last[1].sent_bytes - first[1].sent_bytes,
            last[1].stored_bytes - first[1].stored_bytes,
        )


def _blend(parts: list[tuple[dict[str, float], float]]) -> dict[str, float]:
    total = sum(weight for shares, weight in parts if shares)
    blended: dict[str, float] = {}
    for shares, weight in parts:
        for kind, share in shares.items():
            blended[kind] = blended.get(kind, 0.0) + share * weight / total
    return blended


def _average(weighted: list[tuple[Moment, float]]) -> Loader:
    total = sum(weight for _, weight in weighted)
    sums = {pid: [0.0, 0.0, 0.0, 0.0] for pid in weighted[-1][0].workers}
    for moment, weight in weighted:
        for pid, (running, queued, faults) in moment.workers.items():
            if row := sums.get(pid):
                row[0] += running * weight
                row[1] += queued * weight
                row[2] += faults * weight
                row[3] += weight
    means = {pid: (row[0] / row[3], row[1] / row[3], row[2] / row[3]) for pid, row in sums.items()}
    busiest = max((running + queued for running, queued, _ in means.values()), default=0.0)
    active = {pid: mean for pid, mean in means.items() if mean[0] + mean[1] >= ACTIVE_SHARE * busiest}
    running, queued, faults = (
        sum(mean[i] for mean in active.values()) / max(1, len(active)) for i in range(3)
    )
    waits = _blend([(moment.worker_waits, weight) for moment, weight in weighted])
    pins = [(moment.pin_cpu, weight) for moment, weight in weighted if moment.pin_cpu is not None]
    ready = [moment.ready_batches > 0 for moment, _ in weighted if moment.ready_batches is not None]
    return Loader(
        seconds=total,
        cpu=sum(moment.cpu * weight for moment, weight in weighted) / total,
        queued=sum(moment.queued * weight for moment, weight in weighted) / total,
        pin_cpu=sum(cpu * weight for cpu, weight in pins) / total if pins else None,
        main=_blend([(moment.main, weight) for moment, weight in weighted]),
        active=tuple(active),
        running=running,
        worker_queued=min(queued, max(0.0, 1 - running))
        if running < 1
        else min(1.0, queued / (running + queued)),
        disk=waits.get("disk", 0.0),
        faults=faults,
        worker_waits=waits,
        ready=sum(ready) / len(ready) if ready else None,
    )
