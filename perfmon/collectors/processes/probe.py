"""The close look: where trainers and their workers are, ten times a second."""

import random
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from perfmon.collectors.system import procfs
from perfmon.model.families import Family
from perfmon.samples.processes import Probes, TrainerProbe, WorkerProbe

LOOKS_PER_SECOND = 10
WORKER_LOOKS = 16  # at each look, shared among the trainers
ACTIVE_MS = 2
ACTIVE_SECONDS = 3.0
THREAD_LIST_SECONDS = 5.0
BATCH_FILE = "/dev/shm/torch_"


class _Target:
    """One trainer, and what was seen of it since the last reading."""

    def __init__(self, family: Family, files: procfs.KeptOpen) -> None:
        self.family = family
        self._files = files
        self.looks: Counter[str] = Counter()
        self.worker_looks: Counter[str] = Counter()
        self._active = [worker.pid for worker in family.workers]
        self._progress: dict[int, tuple[int, float]] = {}  # CPU time, and when it last moved
        self._turn = 0
        self._listed_at = 0.0
        self._threads: dict[int, list[str]] = {}
        self._autograd: list[str] = []
        self._pin: str | None = None
        # For another user's process wchan reads "0" with no error, so ask a file that does refuse.
        self.denied = procfs.io(family.trainer.pid) is None

    def _state(self, task: str) -> str:
        data = self._files.read(f"{task}/stat")
        return chr(data[data.rfind(b")") + 2]) if data else ""

    def _where(self, pid: int) -> str:
        task = f"/proc/{pid}/task/{pid}"
        state = self._state(task)
        if state in ("R", "") or self.denied:
            return state
        wchan = self._files.read(f"{task}/wchan").decode(errors="replace")
        return state if wchan in ("0", "") else f"{state} {wchan}"

    def look(self, workers: int) -> None:
        where = self._where(self.family.trainer.pid)
        # In backward() the main thread sleeps on a futex, as it does for a pinned batch.
        if "futex" in where and any(self._state(task) == "R" for task in self._autograd):
            where = "R autograd"
        if where:
            self.looks[where] += 1
        for _ in range(min(workers, len(self._active))):
            self._turn += 1
            if where := self._where(self._active[self._turn % len(self._active)]):
                self.worker_looks[where] += 1

    def _list_threads(self) -> None:
        pid = self.family.trainer.pid
        self._threads = {}
        names = {task: procfs.read_bytes(f"{task}/comm") for task in self._tasks(pid)}
        self._autograd = [task for task, name in names.items() if name.startswith(b"pt_autograd")]
        self._pin = next((task for task, name in names.items() if name.startswith(b"pt_data_pin")), None)

    def _tasks(self, pid: int) -> list[str]:
        if pid not in self._threads:
            self._threads[pid] = [
                f"/proc/{pid}/task/{tid}" for tid in procfs.list_folder(f"/proc/{pid}/task")
            ]
        return self._threads[pid]

    def _schedstat_ms(self, tasks: Sequence[str], field: int) -> int | None:
        rows = [words for task in tasks if (words := self._files.read(f"{task}/schedstat").split())]
        return sum(int(words[field]) for words in rows) // 1_000_000 if rows else None

    def take(self, cpu_ms: Mapping[int, int], now: float, family: Family) -> TrainerProbe:
        if now - self._listed_at > THREAD_LIST_SECONDS or len(family.workers) != len(self._progress):
            self._listed_at = now
            self._list_threads()
        self.family = family
        pid = family.trainer.pid
        workers, active, progress = [], [], {}
        for worker in family.workers:
            fields = self._files.read(f"/proc/{worker.pid}/stat").rpartition(b") ")[2].split(None, 10)
            used = cpu_ms.get(worker.pid, 0)
            before, moved_at = self._progress.get(worker.pid, (used, now))
            if used - before >= ACTIVE_MS or fields[:1] in ([b"R"], [b"D"]):
                moved_at = now
            progress[worker.pid] = (used, moved_at)
            if now - moved_at <= ACTIVE_SECONDS:
                active.append(worker.pid)
            if len(fields) > 9:
                queued = self._schedstat_ms(self._tasks(worker.pid), 1)
                workers.append(WorkerProbe(worker.pid, queued, int(fields[9])))
        self._progress, self._active = progress, active or list(progress)
        probe = TrainerProbe(
            pid=pid,
            looks=dict(self.looks),
            queued_ms=self._schedstat_ms([f"/proc/{pid}/task/{pid}"], 1),
            pin_cpu_ms=self._schedstat_ms([self._pin], 0) if self._pin else None,
            workers=tuple(workers),
            worker_looks=dict(self.worker_looks),
            ready_batches=self._ready_batches(),
            denied=self.denied,
        )
        self.looks.clear()
        self.worker_looks.clear()
        return probe

    def _ready_batches(self) -> int | None:
        """Asked only of sleeping workers, to tell those with work done from those that are stuck."""
        running = self.worker_looks["R"]
        if not self._active or self._pin or running * 2 >= sum(self.worker_looks.values()):
            return None
        files = procfs.open_files(random.choice(self._active))
        return None if files is None else sum(path.startswith(BATCH_FILE) for path in files)


class Prober:
    """Its thread sleeps while there is no trainer to look at."""

    def __init__(self) -> None:
        self._files = procfs.KeptOpen()
        self._targets: dict[tuple[int, float], _Target] = {}
        self._lock = threading.Lock()
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None
        self._taken_at = 0.0
        self._pids: set[int] = set()

    def take(self, families: Sequence[Family], cpu_ms: Mapping[int, int]) -> Probes | None:
        """Hand over what was seen, and from now on look at `families`."""
        if not families and not self._targets:
            return None
        now = time.monotonic()
        with self._lock:
            pids = {process.pid for family in families for process in (family.trainer, *family.workers)}
            if not self._pids <= pids:
                self._files.close()
            self._pids = pids
            before, self._targets = self._targets, {}
            probes = []
            for family in families:
                key = (family.trainer.pid, family.trainer.started)
                target = self._targets[key] = before.get(key) or _Target(family, self._files)
                probes.append(target.take(cpu_ms, now, family))
        seconds, self._taken_at = now - self._taken_at if before else 0.0, now
        if not families:
            self._wanted.clear()
            return None
        if not self._thread:
            self._thread = threading.Thread(target=self._look, daemon=True)
            self._thread.start()
        self._wanted.set()
        return Probes(round(seconds, 3), tuple(probes))

    def stop(self) -> None:
        self._wanted.clear()

    def _look(self) -> None:
        while self._wanted.wait():
            time.sleep(random.uniform(0.5, 1.5) / LOOKS_PER_SECOND)  # never in step with the job's loop
            with self._lock:
                for target in self._targets.values():
                    target.look(max(1, min(4, WORKER_LOOKS // len(self._targets))))
