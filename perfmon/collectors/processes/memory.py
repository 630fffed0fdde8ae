"""Private and shared memory. The kernel walks a process's page tables for it, so it has a budget."""

import time
from collections.abc import Sequence

from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.system import procfs
from perfmon.collectors.system.threads import DaemonThread
from perfmon.model.families import WORKER_NAME
from perfmon.samples import AnyReading
from perfmon.samples.processes import Footprint, Footprints, Process, Processes, WorkerMemory
from perfmon.units import GIB

CORE_SHARE = 0.0005  # for the one worker that the diagnosis reads
ALL_CORE_SHARE = 0.0003  # for every process, which the process list and reports show
NAMED_PROCESS_CORE_SHARE = 0.01  # where the user named the processes, as `perfmon run` does
# For one worker whose shared memory shrinks: until that can be told for sure, and afterwards.
CLOSE_CORE_SHARE, FOLLOWING_CORE_SHARE = 0.02, 0.002
CLOSE_READINGS = 8
SECONDS_PER_GIB = 0.01
FIRST_READINGS = 2
SHRINKING_KIB = 256


def footprint(pid: int) -> Footprint | None:
    fields = procfs.read_fields(f"/proc/{pid}/smaps_rollup")
    if "Pss" not in fields:
        return None
    return Footprint(pid, fields["Private_Dirty"] + fields["Private_Clean"], fields["Pss"], fields["Rss"])


class MemoryCollector(Collector):
    name = "memory"
    stage = 3
    every = 0.9
    deadline = 60.0

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        super().__init__(settings, board)
        self._thread = DaemonThread()
        self._all_due: float | None = None
        self._worker_due = 0.0
        self._worker: Footprint | None = None
        self._worker_readings = self._close_readings = 0
        self.notes.running("/proc/PID/smaps_rollup")

    def is_resting(self) -> bool:
        return time.monotonic() < min(self._all_due or 0.0, self._worker_due)

    async def read(self) -> Sequence[AnyReading]:
        now = time.monotonic()
        table = self.board.one(Processes)
        if not table:
            return []
        watched = [process for process in table.processes if process.watched]
        if not watched:
            return []
        if self._all_due is None:  # a large job's first reading waits until it has been earned
            self._all_due = now + sum(p.resident_bytes for p in watched) / GIB * SECONDS_PER_GIB / 0.05
        readings: list[AnyReading | None] = []
        if now >= self._worker_due:
            readings.append(await self._thread.call(lambda: self._read_worker(watched)))
        if now >= self._all_due:
            readings.append(await self._thread.call(lambda: self._read_all(watched)))
        return [reading for reading in readings if reading]

    def close(self) -> None:
        self._thread.close()

    def _read_all(self, watched: list[Process]) -> Footprints | None:
        began = time.thread_time()
        found = tuple(filter(None, (footprint(process.pid) for process in watched)))
        share = NAMED_PROCESS_CORE_SHARE if self.settings.pids else ALL_CORE_SHARE
        self._all_due = time.monotonic() + max(0.9, (time.thread_time() - began) / share)
        self.notes.found = f"{len(found)} of {len(watched)} watched processes may be read"
        return Footprints(found) if found else None

    def _read_worker(self, watched: list[Process]) -> WorkerMemory | None:
        began, before = time.thread_time(), self._worker
        workers = {process.pid: process for process in watched if process.name == WORKER_NAME}
        if before is None or before.pid not in workers:
            before, self._worker_readings = None, 0
        busiest = max(workers.values(), key=lambda worker: worker.cpu_user_seconds, default=None)
        self._worker = latest = footprint(before.pid if before else busiest.pid) if busiest else None
        self._worker_readings += 1
        shrinking = before and latest and _shared(before) - _shared(latest) >= SHRINKING_KIB
        cost = time.thread_time() - began
        if shrinking or self._worker_readings < FIRST_READINGS:
            share = CLOSE_CORE_SHARE if self._close_readings < CLOSE_READINGS else FOLLOWING_CORE_SHARE
            self._close_readings += 1
            self._worker_due = time.monotonic() + max(0.8, cost / share)
        else:
            self._close_readings = 0
            self._worker_due = time.monotonic() + max(10.0, cost / CORE_SHARE)
        return WorkerMemory(latest) if latest else None


def _shared(memory: Footprint) -> int:
    return memory.resident_kib - memory.private_kib
