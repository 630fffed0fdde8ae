"""Reads Python stacks in short bursts: when a trainer is in trouble, and while someone asks to see them."""

import asyncio
import time
from collections.abc import Sequence

from msgspec.structs import replace

from perfmon.collectors.base import Collector, Failed, LatestReadings, Settings
from perfmon.collectors.processes.holders import all_devices, held_by_unseen, trainers_in
from perfmon.collectors.stacks import py_spy, signs, targets
from perfmon.collectors.stacks.source import with_calls
from perfmon.collectors.stacks.targets import Target
from perfmon.collectors.stacks.trigger import MOST_TRAINERS, STILL_SHARE, Trigger
from perfmon.collectors.system.threads import DaemonThread
from perfmon.model.code import Doing, doing
from perfmon.model.families import Family
from perfmon.model.stacks import loop_stack
from perfmon.samples import AnyReading
from perfmon.samples.processes import Probes, Processes
from perfmon.samples.progress import StepCounts
from perfmon.samples.stacks import ProcessStacks, Profiles, StackDumps

BURST_SECONDS = 3.8  # it then ends just before a round, and the next can follow at once
HERTZ = 60  # which tells shares of 50% and 40% apart
CROWDED_HERTZ, CROWD = 25, 3  # on a node with this many trainers, where the cost adds up
WAITING_HERTZ = 5  # of a trainer that mostly waits for its workers
WAITING_SHARE = 0.3
DUMP_SECONDS = 5.0  # between dumps, while they are on the screen
DUMPS_AT_ONCE = 4
MOST_WORKER_DUMPS = 64
SOURCE_SECONDS = 2.0


class StackCollector(Collector):
    """py-spy runs in a task beside the rounds, and each round hands over what it has finished."""

    name = "stacks"
    stage = 3

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        super().__init__(settings, board)
        self._thread = DaemonThread()  # source files may be on a file system that hangs
        self._trigger = Trigger()
        self._steps = signs.Steps()
        self._table: Processes | None = None
        self._probes: Probes | None = None
        self._families: dict[int, Family] = {}
        self._task: asyncio.Task[Profiles | StackDumps] | None = None
        self._burst_ended = 0.0
        self._dump_due = 0.0
        self._turn = 0

    def is_resting(self) -> bool:
        settings = self.settings
        if not settings.stacks:
            return True
        is_asked = settings.profile or settings.dump_stacks
        has_news = self.board.one(Probes) is not self._probes or self.board.one(Processes) is not self._table
        return not (is_asked or has_news or self._task) and self._trigger.is_calm

    async def read(self) -> Sequence[AnyReading]:
        if not self.settings.stacks:
            self.notes.found = "off, by --no-stacks"
            return []
        self.notes.found = "read only while a device waits, or a view of them is open"
        now = time.monotonic()
        self._take_signs(now)
        readings = self._finished(now)
        if not self._task:
            self._start(now)
        return readings

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None
        self._thread.close()

    def _take_signs(self, now: float) -> None:
        table, probes = self.board.one(Processes), self.board.one(Probes)
        if table and table is not self._table:
            self._table = table
            self._families = self._without_bystanders(trainers_in(table, self.board), table)
            self._trigger.follow(now, {pid: (self._idle(pid) or 0.0) < STILL_SHARE for pid in self._families})
        self._steps.update(self.board.one(StepCounts))
        fresh = probes.trainers if probes and probes is not self._probes else ()
        self._probes = probes
        probed = {
            probe.pid: signs.signs_of(self._families[probe.pid], probe, self._idle(probe.pid), self._steps)
            for probe in fresh
            if probe.pid in self._families
        }
        self._trigger.add(now, self.settings.interval, probed)

    def _without_bystanders(self, families: dict[int, Family], table: Processes) -> dict[int, Family]:
        """While some trainers hold devices, the verdict is about those and their fellow ranks."""
        users = {pid for device in all_devices(self.board) for pid in device.holders}
        users.update(table.candidates or ())
        launches = {family.trainer.launch for pid, family in families.items() if pid in users}
        if not launches or table.chosen:
            return families
        launches.discard(None)
        return {pid: f for pid, f in families.items() if pid in users or f.trainer.launch in launches}

    def _idle(self, pid: int) -> float | None:
        if self._table and pid in (self._table.candidates or ()):
            return signs.idle_share(held_by_unseen(self.board, self._families))
        return signs.idle_share([device for device in all_devices(self.board) if pid in device.holders])

    def _finished(self, now: float) -> list[AnyReading]:
        if not self._task or not self._task.done():
            return []
        task, self._task = self._task, None
        reading = task.result()
        if isinstance(reading, Profiles):
            reading = replace(reading, age_seconds=round(now - self._burst_ended, 2))
        return [reading]

    def _start(self, now: float) -> None:
        if not self._table:
            return
        is_asked = self.settings.dump_stacks and now >= self._dump_due
        if is_asked or self._trigger.take_dump(now):
            self._dump_due = now + DUMP_SECONDS
            self._task = asyncio.create_task(self._dump(self._table, search=is_asked))
            return
        trainers = self._trigger.take_burst(now)
        if not trainers and self.settings.profile:
            trainers = self._next_in_turn()
        if trainers:
            self._task = asyncio.create_task(self._burst([self._families[pid] for pid in trainers]))

    def _next_in_turn(self) -> list[int]:
        pids = sorted(self._families)
        count = min(len(pids), MOST_TRAINERS)
        self._turn += count
        return [pids[(self._turn + step) % len(pids)] for step in range(count)]

    async def _burst(self, families: list[Family]) -> Profiles:
        self.notes.running("py-spy record --nonblocking")
        probes = {probe.pid: probe for probe in self._probes.trainers} if self._probes else {}
        full_rate = HERTZ if len(self._families) < CROWD else CROWDED_HERTZ
        rates: dict[Target, int] = {}
        for family in families:
            pid = family.trainer.pid
            waits = pid in probes and signs.loader_wait(family, probes[pid]) >= WAITING_SHARE
            rates[Target(pid, family.trainer.rank)] = WAITING_HERTZ if waits else full_rate
            for worker in targets.busiest_workers(family, 2 if len(families) == 1 else 1):
                rates[Target(worker, trainer=pid)] = full_rate
        read = await asyncio.gather(
            *(py_spy.record(t.pid, hertz, BURST_SECONDS) for t, hertz in rates.items())
        )
        self._burst_ended = time.monotonic()
        return Profiles(BURST_SECONDS, 0.0, await self._complete(list(rates), read))

    async def _dump(self, table: Processes, search: bool) -> StackDumps:
        self.notes.running("py-spy dump --nonblocking")
        ranks = targets.every_rank(table, self._families, self.settings)
        if not ranks and search and not table.chosen:
            ranks = await asyncio.to_thread(targets.sleeping_ranks)
        read = await _dump_each(ranks)
        workers = [
            Target(worker, trainer=rank.pid)
            for rank, stacks in zip(ranks, read, strict=True)
            if doing(loop_stack(stacks)) == Doing.LOADER_WAIT
            for worker in rank.workers
        ][:MOST_WORKER_DUMPS]
        read += await _dump_each(workers)
        return StackDumps(await self._complete([*ranks, *workers], read))

    async def _complete(self, whose: list[Target], read: list[ProcessStacks]) -> tuple[ProcessStacks, ...]:
        named = tuple(
            replace(stacks, rank=target.rank, trainer=target.trainer)
            for target, stacks in zip(whose, read, strict=True)
            if stacks.problem != py_spy.ENDED
        )
        try:
            return await asyncio.wait_for(
                self._thread.call(lambda: tuple(map(with_calls, named))), SOURCE_SECONDS
            )
        except (asyncio.TimeoutError, Failed):
            return named


async def _dump_each(wanted: list[Target]) -> list[ProcessStacks]:
    read: list[ProcessStacks] = []
    for start in range(0, len(wanted), DUMPS_AT_ONCE):
        read += await asyncio.gather(*(py_spy.dump(t.pid) for t in wanted[start : start + DUMPS_AT_ONCE]))
    return read
