"""Where the time of a training loop and of its loader went, worked out from probes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from perfmon.model.host import rate
from perfmon.model.waits import Shares, Wait, shares_by_kind
from perfmon.samples.processes import TrainerProbe

ACTIVE_SHARE = 0.25  # a worker with less than this of the busiest one's demand is not part of this loader
READY_SHARE = 0.6  # workers that have batches in hand this often are ahead of the loop


class WorkerShares(Struct, frozen=True, gc=False):
    running: float
    queued: float  # for a core
    faults: float  # major ones, a second

    @property
    def demand(self) -> float:
        return self.running + self.queued


class ThreadShares(NamedTuple):
    running: float
    queued: float
    runs: float  # a second


class ProbeInterval(Struct, frozen=True, gc=False):
    """What was seen between two probes. Shares are of that time."""

    start: float
    end: float
    cpu: float  # of the whole trainer process
    queued: float
    pin_cpu: float | None
    main: Shares  # the thread that runs the loop
    workers: dict[int, WorkerShares]
    worker_waits: Shares
    ready_batches: int | None
    loop_cpu: float | None = None
    loop_wakeups: float | None = None  # a second
    threads: dict[int, ThreadShares] | None = None  # at work beside the loop
    thread_waits: Shares | None = None

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def overlap(self, start: float, end: float) -> float:
        return max(0.0, min(self.end, end) - max(self.start, start))


class Weighted(NamedTuple):
    interval: ProbeInterval
    weight: float


@dataclass(frozen=True)
class Loader:
    """Means over some intervals."""

    seconds: float  # their total weight
    cpu: float
    queued: float
    pin_cpu: float | None
    main: Shares
    active: tuple[int, ...]  # the workers that the next five figures describe
    running: float
    worker_queued: float
    disk: float
    faults: float
    worker_waits: Shares
    ready: float | None  # how often a worker had finished batches in hand
    guessed: bool = False  # the workers carry no name, so a pin-memory thread would carry none either
    loop_cpu: float = 0.0
    loop_wakeups: float = 0.0
    threads: tuple[ThreadShares, ...] = ()
    thread_waits: Shares = field(default_factory=dict)

    def loop_in(self, *kinds: Wait) -> float:
        """The share of its time that the loop spent in these."""
        return sum(self.main.get(kind, 0.0) for kind in kinds)

    @cached_property
    def wait(self) -> float:
        """The share that the loop slept where it does when it waits for a batch."""
        if self.is_blind:
            return 0.0 if self.has_batches_ready else self.loop_in(Wait.ASLEEP)
        if self.pin_cpu is not None:
            return self.loop_in(Wait.FUTEX)
        if self.guessed:
            return self.loop_in(Wait.POLL, Wait.FUTEX, Wait.CHILD)  # a multiprocessing.Queue is a pipe
        return self.loop_in(Wait.POLL)

    @property
    def is_blind(self) -> bool:
        """The loop sleeps, and this kernel never says where."""
        unnamed = (Wait.RUNNING, Wait.STOPPED, Wait.DISK, Wait.ASLEEP)
        waits = (*self.main, *self.worker_waits, *self.thread_waits)
        return Wait.ASLEEP in self.main and all(kind in unnamed for kind in waits)

    @property
    def has_batches_ready(self) -> bool:
        return (self.ready or 0) >= READY_SHARE

    @property
    def demand(self) -> float:
        """The share of the time in which a worker ran, or would have with a core."""
        return self.running + self.worker_queued

    @property
    def asleep(self) -> float:
        return max(0.0, 1 - self.running - self.worker_queued - self.disk)


def _share(new_ms: int | None, old_ms: int | None, seconds: float) -> float:
    if new_ms is None or old_ms is None or new_ms <= old_ms:
        return 0.0
    return (new_ms - old_ms) / (1000 * seconds)


def interval_between(
    before: TrainerProbe, probe: TrainerProbe, time: float, seconds: float, cpu: Mapping[int, float]
) -> ProbeInterval:
    """`cpu` has the cores that each process used meanwhile."""
    earlier = {worker.pid: worker for worker in before.workers}
    workers = {}
    for new in probe.workers:
        old = earlier.get(new.pid)
        if old and new.pid in cpu:
            queued = _share(new.queued_ms, old.queued_ms, seconds)
            faults = max(0, new.major_faults - old.major_faults) / seconds
            workers[new.pid] = WorkerShares(cpu[new.pid], queued, faults)
    is_same_loop = probe.loop_thread == before.loop_thread
    if not is_same_loop:  # its counters are another thread's
        before = replace(before, queued_ms=None, loop_cpu_ms=None, loop_wakeups=None)
    return ProbeInterval(
        start=time - seconds,
        end=time,
        cpu=cpu.get(probe.pid, 0.0),
        queued=_share(probe.queued_ms, before.queued_ms, seconds),
        pin_cpu=None if probe.pin_cpu_ms is None else _share(probe.pin_cpu_ms, before.pin_cpu_ms, seconds),
        main=shares_by_kind(probe.looks),
        workers=workers,
        worker_waits=shares_by_kind(probe.worker_looks),
        ready_batches=probe.ready_batches,
        loop_cpu=_share(probe.loop_cpu_ms, before.loop_cpu_ms, seconds),
        loop_wakeups=rate(probe.loop_wakeups, before.loop_wakeups, seconds),
        threads=_thread_shares(before, probe, seconds),
        thread_waits=shares_by_kind(probe.thread_looks),
    )


def _thread_shares(before: TrainerProbe, probe: TrainerProbe, seconds: float) -> dict[int, ThreadShares]:
    if not probe.threads:
        return {}
    earlier = {thread.id: thread for thread in before.threads}
    shares = {}
    for new in probe.threads:
        old = earlier.get(new.id)
        if old and (new.runs > old.runs or new.cpu_ms > old.cpu_ms):
            running = _share(new.cpu_ms, old.cpu_ms, seconds)
            queued = _share(new.queued_ms, old.queued_ms, seconds)
            shares[new.id] = ThreadShares(running, queued, (new.runs - old.runs) / seconds)
    return shares


def average(weighted: Sequence[Weighted], guessed: bool) -> Loader:
    total = cpu = loop_queued = loop_cpu = loop_wakeups = 0.0
    for interval, weight in weighted:
        total += weight
        cpu += interval.cpu * weight
        loop_queued += interval.queued * weight
        loop_cpu += (interval.loop_cpu or 0.0) * weight
        loop_wakeups += (interval.loop_wakeups or 0.0) * weight
    active = _active_workers(weighted)
    count = max(1, len(active))
    running = sum(worker.running for worker in active.values()) / count
    queued = sum(worker.queued for worker in active.values()) / count
    worker_waits = _blend([(interval.worker_waits, weight) for interval, weight in weighted])
    pinning = [each.pin_cpu * weight for each, weight in weighted if each.pin_cpu is not None]
    ready = [each.ready_batches > 0 for each, _ in weighted if each.ready_batches is not None]
    return Loader(
        seconds=total,
        cpu=cpu / total,
        queued=loop_queued / total,
        pin_cpu=sum(pinning) / total if pinning else None,
        main=_blend([(interval.main, weight) for interval, weight in weighted]),
        active=tuple(active),
        running=running,
        worker_queued=_queued_share(running, queued),
        disk=worker_waits.get(Wait.DISK, 0.0),
        faults=sum(worker.faults for worker in active.values()) / count,
        worker_waits=worker_waits,
        ready=sum(ready) / len(ready) if ready else None,
        guessed=guessed,
        loop_cpu=loop_cpu / total,
        loop_wakeups=loop_wakeups / total,
        threads=_thread_means(weighted, total),
        thread_waits=_blend([(each.thread_waits, weight) for each, weight in weighted if each.thread_waits]),
    )


def _thread_means(weighted: Sequence[Weighted], total: float) -> tuple[ThreadShares, ...]:
    """A thread that is missing from an interval did nothing in it."""
    means: dict[int, ThreadShares] = {}
    for interval, weight in weighted:
        part = weight / total
        for number, thread in (interval.threads or {}).items():
            mean = means.get(number, ThreadShares(0.0, 0.0, 0.0))
            means[number] = ThreadShares(
                mean.running + part * thread.running,
                mean.queued + part * thread.queued,
                mean.runs + part * thread.runs,
            )
    return tuple(means.values())


def _active_workers(weighted: Sequence[Weighted]) -> dict[int, WorkerShares]:
    """The means of those that are still there, without any that do little, as for validation."""
    means = {pid: _worker_mean(pid, weighted) for pid in weighted[-1].interval.workers}
    busiest = max((mean.demand for mean in means.values()), default=0.0)
    return {pid: mean for pid, mean in means.items() if mean.demand >= ACTIVE_SHARE * busiest}


def _worker_mean(pid: int, weighted: Sequence[Weighted]) -> WorkerShares:
    running = queued = faults = total = 0.0
    for interval, weight in weighted:
        if worker := interval.workers.get(pid):
            running += worker.running * weight
            queued += worker.queued * weight
            faults += worker.faults * weight
            total += weight
    return WorkerShares(running / total, queued / total, faults / total)


def _queued_share(running: float, queued: float) -> float:
    """Both are sums over a worker's threads, so together they may pass 1."""
    if running < 1:
        return min(queued, 1 - running)
    return queued / (running + queued)


def _blend(parts: Sequence[tuple[Shares, float]]) -> Shares:
    """The weighted mean of those that are not empty."""
    total = sum(weight for shares, weight in parts if shares)
    blended: Shares = {}
    for shares, weight in parts:
        for kind, share in shares.items():
            blended[kind] = blended.get(kind, 0.0) + share * weight / total
    return blended
