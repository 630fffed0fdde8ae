"""A trainer's threads: which one runs the loop, and which others are at work."""

from dataclasses import dataclass

from perfmon.collectors.processes.signals import Tasks
from perfmon.collectors.system import procfs
from perfmon.model.families import Family
from perfmon.samples.processes import ThreadProbe

LIST_SECONDS = 5.0
ACTIVE_SECONDS = 3.0  # a thread that has run this lately is at work
MOST_THREADS = 32  # the busiest are recorded
# A main thread that only joins another wakes at most about once a second, and does nothing when it does.
DORMANT_RUNS_PER_SECOND, DORMANT_CORES = 1.3, 0.0002
DORMANT_SECONDS = 0.8  # of watching, before a main thread can be called dormant
# What another thread must use to be the loop: beside a main thread that joins it, and beside an event loop.
# A thread that only polls or sends heartbeats uses less.
STEP_CORES, BUSY_CORES = 0.002, 0.02
_AUTOGRAD, _PIN = b"pt_autograd", b"pt_data_pin"
# These serve the device or the network, and some spin. None is a loader.
_NOT_LOADERS = (b"pt_", b"cuda", b"NCCL", b"gloo", b"jemalloc", b"grpc", b"ZMQbg")


@dataclass
class _Thread:
    name: bytes
    first: procfs.Schedule | None = None
    latest: procfs.Schedule | None = None
    seen_at: float = 0.0  # first
    ran_at: float = 0.0  # last
    recent_ns: int = 0


class Threads:
    def __init__(self, pid: int, tasks: Tasks) -> None:
        self.pid = pid
        self.loop = pid  # the id of the thread that runs the training loop
        self.autograd: list[str] = []
        self.pin: str | None = None
        self.active: list[int] = []  # the others that may be loading data
        self._tasks = tasks
        self._threads: dict[int, _Thread] = {}
        self._listed_at = 0.0
        self._workers: set[int] = set()

    def task(self, thread: int) -> str:
        return f"/proc/{self.pid}/task/{thread}"

    def update(self, family: Family, now: float) -> tuple[ThreadProbe, ...]:
        """The threads at work beside the loop. None are read where worker processes do the loading."""
        workers = {worker.pid for worker in family.workers}
        has_named_workers = bool(workers) and not family.guessed
        if not has_named_workers or workers != self._workers or now - self._listed_at > LIST_SECONDS:
            self._listed_at = now
            self._workers = workers
            self._list()
            if workers:
                self.loop = self._parent_of(family)
        if has_named_workers:
            self.active = []
            return ()
        self._read(now)
        if not workers:
            self.loop = self._loop_by_activity(now)
        return self._at_work(now)

    def _list(self) -> None:
        known = self._threads
        self._threads = {}
        for thread in map(int, procfs.list_folder(f"/proc/{self.pid}/task")):
            self._threads[thread] = known.get(thread) or _Thread(b"")
            if not self._threads[thread].latest or self._threads[thread].recent_ns:  # it may name itself
                self._threads[thread].name = procfs.read_bytes(f"{self.task(thread)}/comm")
        names = {self.task(number): thread.name for number, thread in self._threads.items()}
        self.autograd = [task for task, name in names.items() if name.startswith(_AUTOGRAD)]
        self.pin = next((task for task, name in names.items() if name.startswith(_PIN)), None)

    def _parent_of(self, family: Family) -> int:
        """The thread that started the workers, or their fork server, is the one that waits for them."""
        wanted = {str(pid).encode() for worker in family.workers for pid in (worker.pid, worker.parent)}
        for thread in self._threads:
            if not wanted.isdisjoint(procfs.read_bytes(f"{self.task(thread)}/children", 1 << 16).split()):
                return thread
        return self.pid

    def _read(self, now: float) -> None:
        for number, thread in self._threads.items():
            if number != self.pid and thread.name.startswith(_NOT_LOADERS):
                continue
            schedule = self._tasks.schedule(self.task(number))
            if not schedule:
                continue
            if not thread.first:
                thread.first = schedule
                thread.seen_at = now
            thread.recent_ns = schedule.running_ns - (thread.latest or schedule).running_ns
            if thread.recent_ns:
                thread.ran_at = now
            thread.latest = schedule

    def _loop_by_activity(self, now: float) -> int:
        """The main thread, unless it sleeps while others work: then the oldest of those."""
        main = self._threads.get(self.pid)
        if not main or not _is_dormant(main, now):
            return self.pid
        if self.loop != self.pid and self.loop in self._threads:
            return self.loop
        main_joins = "futex" in self._tasks.look(self.task(self.pid))
        for number, thread in self._threads.items():
            if number == self.pid or not thread.recent_ns or _is_dormant(thread, now):
                continue
            if _mean_cores(thread, now) >= (STEP_CORES if main_joins else BUSY_CORES):
                return number
        return self.pid

    def _at_work(self, now: float) -> tuple[ThreadProbe, ...]:
        others = {number: thread for number, thread in self._threads.items() if number != self.loop}
        others.pop(self.pid, None)
        # A thread's first reading is kept too, as the start of its first rate.
        lately = [
            n for n, thread in others.items() if now - max(thread.ran_at, thread.seen_at) <= ACTIVE_SECONDS
        ]
        lately.sort(key=lambda number: -others[number].recent_ns)
        self.active = [number for number in lately[:MOST_THREADS] if others[number].ran_at] or lately
        probes = []
        for number in lately[:MOST_THREADS]:
            if schedule := others[number].latest:
                probes.append(ThreadProbe(number, schedule.running_ms, schedule.queued_ms, schedule.runs))
        return tuple(probes)


def _mean_cores(thread: _Thread, now: float) -> float:
    if not thread.first or not thread.latest or now <= thread.seen_at:
        return 0.0
    return (thread.latest.running_ns - thread.first.running_ns) / 1e9 / (now - thread.seen_at)


def _is_dormant(thread: _Thread, now: float) -> bool:
    seconds = now - thread.seen_at
    if not thread.first or not thread.latest or seconds < DORMANT_SECONDS:
        return False
    runs = thread.latest.runs - thread.first.runs
    return runs <= DORMANT_RUNS_PER_SECOND * seconds and _mean_cores(thread, now) <= DORMANT_CORES
