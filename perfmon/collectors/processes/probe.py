"""Probes: where trainers, their workers and their threads are, ten times a second."""

import random
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from perfmon.collectors.processes.signals import Tasks
from perfmon.collectors.processes.sockets import SocketWatch
from perfmon.collectors.processes.threads import Threads
from perfmon.collectors.system import procfs
from perfmon.collectors.system.threads import expect_end
from perfmon.model.families import Family
from perfmon.samples.processes import Probes, TrainerProbe, WorkerProbe

LOOKS_PER_SECOND = 10  # at 5, a healthy loop's chance waits overlap those of a starved one
WORKER_LOOKS, MOST_WORKER_LOOKS = 16, 4  # at each look: in all, and for one trainer
ACTIVE_MS = 2  # an idle worker wakes every 5 s, and uses less
ACTIVE_SECONDS = 3.0
THREAD_LIST_SECONDS = 5.0
BATCH_FILE = "/dev/shm/torch_"
_STATE, _MAJOR_FAULTS = 0, 9  # fields of /proc/PID/stat, after the name


class _Identity(NamedTuple):
    pid: int
    started: float


class _WorkerUse(NamedTuple):
    cpu_ms: int
    active_at: float


class _Target:
    """One trainer, and what was seen of it since the last reading."""

    def __init__(self, family: Family, files: procfs.KeptOpen) -> None:
        pid = family.trainer.pid
        # For another user's process wchan reads "0" with no error, so ask a file that does refuse.
        self._denied = procfs.io(pid) is None
        self._files = files
        self._tasks = Tasks(files, self._denied)
        self._threads = Threads(pid, self._tasks)
        self._sockets = SocketWatch(pid)
        self._looks: Counter[str] = Counter()
        self._worker_looks: Counter[str] = Counter()
        self._thread_looks: Counter[str] = Counter()
        self._active_workers: list[int] = []
        self._worker_use: dict[int, _WorkerUse] = {}
        self._worker_tasks: dict[int, list[str]] = {}
        self._listed_at = 0.0
        self._turn = 0

    def look(self, others: int) -> None:
        """At the loop, and at that many of the workers and of the threads, in turn."""
        threads = self._threads
        where = self._tasks.look(threads.task(threads.loop))
        # In backward() the loop sleeps on a futex, as it does for a pinned batch.
        if "futex" in where and any(self._tasks.state(task) == "R" for task in threads.autograd):
            where = "R autograd"
        self._looks[where] += 1
        for place in range(others):
            turn = self._turn + place
            if place < len(self._active_workers):
                worker = self._active_workers[turn % len(self._active_workers)]
                self._worker_looks[self._tasks.look(f"/proc/{worker}/task/{worker}")] += 1
            if place < len(threads.active):
                thread = threads.active[turn % len(threads.active)]
                self._thread_looks[self._tasks.look(threads.task(thread))] += 1
        self._turn += others

    def take(self, cpu_ms: Mapping[int, int], now: float, family: Family) -> TrainerProbe:
        threads = self._threads
        at_work = threads.update(family, now)
        workers = self._probe_workers(family, cpu_ms, now)
        loop = self._tasks.schedule(threads.task(threads.loop))
        pin = self._tasks.schedule(threads.pin) if threads.pin else None
        never_ran = bool(self._looks) and "R" not in self._looks
        ready_batches = self._ready_batches()
        return TrainerProbe(
            pid=family.trainer.pid,
            looks=_drain(self._looks),
            queued_ms=loop.queued_ms if loop else None,
            pin_cpu_ms=pin.running_ms if pin else None,
            workers=workers,
            worker_looks=_drain(self._worker_looks),
            ready_batches=ready_batches,
            denied=self._denied,
            loop_thread=None if threads.loop == threads.pid else threads.loop,
            loop_cpu_ms=loop.running_ms if loop else None,
            loop_wakeups=self._tasks.wakeups(threads.task(threads.loop)),
            threads=at_work,
            thread_looks=_drain(self._thread_looks),
            sockets=self._sockets.read(now) if never_ran or not family.workers else None,
        )

    def _probe_workers(
        self, family: Family, cpu_ms: Mapping[int, int], now: float
    ) -> tuple[WorkerProbe, ...]:
        if now - self._listed_at > THREAD_LIST_SECONDS:
            self._listed_at = now
            self._worker_tasks = {}
            self._tasks.forget()
        before = self._worker_use
        self._worker_use = {}
        probes = []
        for worker in family.workers:
            pid = worker.pid
            fields = self._files.read(f"/proc/{pid}/stat").rpartition(b") ")[2].split(None, _MAJOR_FAULTS + 1)
            if len(fields) <= _MAJOR_FAULTS:
                continue
            used = cpu_ms.get(pid, 0)
            earlier = before.get(pid, _WorkerUse(used, now))
            is_active = used - earlier.cpu_ms >= ACTIVE_MS or fields[_STATE] in (b"R", b"D")
            self._worker_use[pid] = _WorkerUse(used, now if is_active else earlier.active_at)
            probes.append(WorkerProbe(pid, self._queued_ms(pid), int(fields[_MAJOR_FAULTS])))
        active = [pid for pid, use in self._worker_use.items() if now - use.active_at <= ACTIVE_SECONDS]
        self._active_workers = active or list(self._worker_use)
        return tuple(probes)

    def _queued_ms(self, pid: int) -> int | None:
        """Of all of a worker's threads."""
        if pid not in self._worker_tasks:
            folder = f"/proc/{pid}/task"
            self._worker_tasks[pid] = [f"{folder}/{thread}" for thread in procfs.list_folder(folder)]
        known = [ns for ns in map(self._tasks.queued_ns, self._worker_tasks[pid]) if ns is not None]
        return sum(known) // 1_000_000 if known else None

    def _ready_batches(self) -> int | None:
        """Asked only of sleeping workers, to tell those with work done from those that are stuck."""
        mostly_running = 2 * self._worker_looks["R"] >= self._worker_looks.total()
        if not self._active_workers or self._threads.pin or mostly_running:
            return None
        files = procfs.open_files(random.choice(self._active_workers))
        return None if files is None else sum(path.startswith(BATCH_FILE) for path in files)


def _drain(looks: Counter[str]) -> dict[str, int]:
    """Empty it, and give its counts without the looks at threads that had ended."""
    counts = {look: count for look, count in looks.items() if look}
    looks.clear()
    return counts


class Prober:
    """Its thread runs only while there is a trainer to look at."""

    def __init__(self) -> None:
        self._files = procfs.KeptOpen()
        self._targets: dict[_Identity, _Target] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._taken_at = 0.0
        self._pids: set[int] = set()

    def take(self, families: Sequence[Family], cpu_ms: Mapping[int, int]) -> Probes | None:
        """Hand over what was seen, and from now on look at `families`."""
        if not families:
            self._stopping.set()
            return None
        now = time.monotonic()
        if self._thread and self._stopping.is_set():
            self._thread.join()
            self._thread = None
        with self._lock:
            before = self._targets
            probes = self._retarget(families, cpu_ms, now)
        seconds = now - self._taken_at if before else 0.0
        self._taken_at = now
        if not self._thread:
            self._stopping.clear()
            self._thread = threading.Thread(target=self._look, daemon=True)
            self._thread.start()
        return Probes(round(seconds, 3), probes)

    def _retarget(
        self, families: Sequence[Family], cpu_ms: Mapping[int, int], now: float
    ) -> tuple[TrainerProbe, ...]:
        pids = {process.pid for family in families for process in (family.trainer, *family.workers)}
        if not self._pids <= pids:
            self._files.close()
        self._pids = pids
        before = self._targets
        self._targets = {}
        probes = []
        for family in families:
            identity = _Identity(family.trainer.pid, family.trainer.started)
            target = self._targets[identity] = before.get(identity) or _Target(family, self._files)
            probes.append(target.take(cpu_ms, now, family))
        return tuple(probes)

    def stop(self) -> None:
        """Does not block. The thread closes the files as it ends."""
        self._stopping.set()
        if self._thread:
            expect_end(self._thread)

    def _look(self) -> None:
        # The jitter keeps it out of step with the job's loop.
        while not self._stopping.wait(random.uniform(0.5, 1.5) / LOOKS_PER_SECOND):
            with self._lock:
                others = max(1, min(MOST_WORKER_LOOKS, WORKER_LOOKS // len(self._targets)))
                for target in self._targets.values():
                    target.look(others)
        with self._lock:
            self._targets = {}
            self._files.close()
