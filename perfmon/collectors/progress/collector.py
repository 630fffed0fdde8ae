"""Reads every counter of steps that each trainer has. The model chooses among them."""

import time
import zlib
from collections import defaultdict
from collections.abc import Sequence

from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.processes.holders import trainers_in
from perfmon.collectors.progress import logs
from perfmon.collectors.progress.loaders import Loader, count_batches, find_loaders
from perfmon.collectors.system import procfs
from perfmon.collectors.system.files import read_tail
from perfmon.collectors.system.threads import DaemonThread
from perfmon.model.families import Family
from perfmon.parsers.progress import Bar, parse_bars, parse_last_event
from perfmon.samples import AnyReading
from perfmon.samples.job import Jobs
from perfmon.samples.processes import Processes
from perfmon.samples.progress import StepCount, StepCounts, StepSource

OUTPUT_TAIL_BYTES = 2048  # some twenty states of a bar
EVENT_TAIL_BYTES = 4096
FIRST_SEARCH_SECONDS = 5.0  # the wait before looking again for an event file, which triples each time


class _Sources:
    """Where one trainer's counters are."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self.loaders: list[Loader] = find_loaders(family)
        self.outputs: list[str] = []
        self.event_file: str | None = None
        self._search_due = 0.0
        self._search_wait = FIRST_SEARCH_SECONDS

    def update(self, family: Family) -> bool:
        """Whether its loaders have changed."""
        before, self.family = self.family, family
        same_workers = [w.pid for w in before.workers] == [w.pid for w in family.workers]
        if same_workers and before.trainer.threads == family.trainer.threads:
            return False
        self.loaders = find_loaders(family)
        return True

    def has_nothing_to_read(self, now: float) -> bool:
        return not (self.loaders or self.outputs or self.event_file) and now < self._search_due

    def events(self, listed: dict[logs.FileId, logs.Folder]) -> list[StepCount]:
        now = time.monotonic()
        if not self.event_file and now >= self._search_due:
            self.event_file = logs.find_event_file(self.family.trainer, listed)
            self._search_due = now + self._search_wait
            self._search_wait *= 3
        if not self.event_file:
            return []
        event = parse_last_event(read_tail(self.event_file, EVENT_TAIL_BYTES))
        if not event:
            return []
        age = round(max(0.0, time.time() - event.wall_time), 2)
        return [StepCount(self.family.trainer.pid, StepSource.TENSORBOARD, 0, event.step, age_seconds=age)]


class ProgressCollector(Collector):
    name = "progress"
    stage = 3
    every = 2.0

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        super().__init__(settings, board)
        self._thread = DaemonThread()  # the job's output may be on a file system that hangs
        self._files = procfs.KeptOpen()
        self._table: Processes | None = None
        self._trainers: dict[tuple[int, float], _Sources] = {}
        self.notes.running("/proc/PID/task/TID/io, and the job's output where that is a file")

    def is_resting(self) -> bool:
        now = time.monotonic()
        is_known = self.board.one(Processes) is self._table
        return is_known and all(sources.has_nothing_to_read(now) for sources in self._trainers.values())

    async def read(self) -> Sequence[AnyReading]:
        return await self._thread.call(self._read)

    def close(self) -> None:
        self._thread.close()
        self._files.close()

    def _read(self) -> list[AnyReading]:
        table = self.board.one(Processes)
        if table and table is not self._table:
            self._table = table
            self._find_sources(table)
        bars: dict[str, list[Bar]] = {}  # the ranks of a run share one file
        listed: dict[logs.FileId, logs.Folder] = {}
        counts = []
        for sources in self._trainers.values():
            own = self._counts(sources, bars)
            if sources.event_file or not own:
                own += sources.events(listed)
            counts += own
        counted = len({count.pid for count in counts})
        self.notes.found = f"steps can be counted for {counted} of {len(self._trainers)} trainers"
        return [StepCounts(tuple(counts))] if counts else []

    def _counts(self, sources: _Sources, bars: dict[str, list[Bar]]) -> list[StepCount]:
        pid = sources.family.trainer.pid
        counts = []
        for path in sources.outputs:
            if path not in bars:
                bars[path] = parse_bars(read_tail(path, OUTPUT_TAIL_BYTES).decode(errors="replace"))
            for bar in bars[path]:
                key = zlib.crc32(f"{bar.label} {bar.total}".encode()) & 0xFFFF
                counts.append(StepCount(pid, bar.source, key, bar.step, bar.total, bar.of_epoch))
        for loader in sources.loaders:
            batches = count_batches(loader, self._files)
            if batches is not None:
                counts.append(StepCount(pid, StepSource.LOADER, loader.first_worker, batches))
        return counts

    def _find_sources(self, table: Processes) -> None:
        before, self._trainers = self._trainers, {}
        changed = False
        for pid, family in trainers_in(table, self.board).items():
            identity = (pid, family.trainer.started)
            sources = before.pop(identity, None) or _Sources(family)
            changed |= sources.update(family)
            self._trainers[identity] = sources
        if changed or before:
            self._files.close()
        self._assign_outputs()

    def _assign_outputs(self) -> None:
        """A file that separate runs write to says nothing about any one of them."""
        writers: defaultdict[logs.FileId, list[_Sources]] = defaultdict(list)
        paths: dict[logs.FileId, str] = {}
        for (pid, _), sources in self._trainers.items():
            sources.outputs = []
            for file, path in (logs.output_files(pid) or self._job_output(pid)).items():
                writers[file].append(sources)
                paths[file] = path
        for file, sharers in writers.items():
            if _is_one_run([sources.family for sources in sharers]):
                for sources in sharers:
                    sources.outputs.append(paths[file])

    def _job_output(self, pid: int) -> dict[logs.FileId, str]:
        """srun gives its tasks pipes, and passes what they print to the batch script's own output."""
        for jobs in self.board.all(Jobs):
            for job in jobs.jobs:
                if pid in job.pids:
                    return logs.output_files(min(job.pids))
        return {}


def _is_one_run(families: list[Family]) -> bool:
    trainers = [family.trainer for family in families]
    if len(trainers) == 1:
        return True
    launches = {trainer.launch for trainer in trainers if trainer.launch}
    return len(launches) <= 1 and all(t.distributed or t.rank is not None for t in trainers)
