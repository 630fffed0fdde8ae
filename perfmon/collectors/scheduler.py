"""Runs each collector as its own task, with its own cadence, deadline and back-off."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence

from perfmon.collectors.base import Absent, Collector, Failed, Settings
from perfmon.collectors.system import threads
from perfmon.samples import NO_ANSWER_YET as NO_ANSWER_YET
from perfmon.samples import REPEAT_SECONDS, AnyReading, Sample, Sink, Sources, Status, Tick

GRACE_SECONDS = 0.3  # how long a round waits for a stage before it goes on without it
FIRST_ANSWER_SECONDS = 4.5  # a collector that takes longer is said to have given no answer so far
MAX_BACKOFF_SECONDS = 8.0
ABSENT_RETRY_SECONDS = 30.0
EXIT_SECONDS = 1.0  # how long the end waits for calls in flight; one that takes longer has hung

log = logging.getLogger(__name__)


class Clock:
    """Stamps samples with a time that never steps, beside the wall clock's."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def stamp(
        self,
        node: str,
        source: str,
        reading: AnyReading | None = None,
        status: Status = Status.OK,
        message: str | None = None,
    ) -> Sample:
        return Sample(node, source, round(self.now(), 3), round(time.time(), 3), reading, status, message)


class _Runner:
    """One collector's calls and health."""

    def __init__(self, collector: Collector, node: str, clock: Clock, sink: Sink) -> None:
        self.collector = collector
        self.task: asyncio.Task[None] | None = None
        self._node, self._clock, self._sink = node, clock, sink
        self._due = 0.0
        self._first_answer_due = time.monotonic() + FIRST_ANSWER_SECONDS + collector.settings.interval
        self._failures = 0
        self._reported: tuple[Status, str | None] | None = None
        self._reported_at = 0.0

    def start_if_due(self, now: float) -> bool:
        """Raises whatever the sink raised during the last read: that is no fault of the collector."""
        if self.task and self.task.done() and not self.task.cancelled():
            self.task.result()
        if self.task and not self.task.done():
            if not self._reported and now > self._first_answer_due:  # its own deadline may be far off
                self._report(Status.FAILED, NO_ANSWER_YET)
            return False
        if now < self._due or (self._has_said(Status.OK, None, now) and self.collector.is_resting()):
            return False
        self._due = now + self.collector.every - self.collector.settings.interval / 2
        self.task = asyncio.create_task(self._run())
        return True

    async def _run(self) -> None:
        while (readings := await self._read()) is not None:
            self._deliver(readings)
            if not self.collector.streams:
                return

    async def _read(self) -> Sequence[AnyReading] | None:
        """None after a failure, which it has reported."""
        collector = self.collector
        try:
            return await asyncio.wait_for(collector.read(), collector.deadline)
        except Absent as error:
            self._fail(Status.ABSENT, str(error), ABSENT_RETRY_SECONDS)
        except asyncio.TimeoutError:
            self._fail(Status.FAILED, f"no answer in {collector.deadline:g} s")
        except Failed as error:
            self._fail(Status.FAILED, str(error))
        except Exception as error:  # a fault in one collector must not stop the others
            message = f"{type(error).__name__}: {error}"
            if self._reported != (Status.FAILED, message):  # each retry would repeat the traceback
                log.exception("%s raised an exception", collector.name)
            self._fail(Status.FAILED, message)
        return None

    def _deliver(self, readings: Sequence[AnyReading]) -> None:
        collector = self.collector
        self._failures = 0
        for reading in readings:
            collector.board.post(collector.name, reading)
            self._sink(self._clock.stamp(self._node, collector.name, reading))
        if not readings:
            self._report(Status.OK, None)
            return
        if self._reported != (Status.OK, None):
            log.info("%s: ok: %s", collector.name, collector.notes.found)
        self._reported, self._reported_at = (Status.OK, None), time.monotonic()

    def _fail(self, status: Status, message: str, retry: float | None = None) -> None:
        self.collector.close()
        self.collector.board.withdraw(self.collector.name)
        self._due = time.monotonic() + (retry or min(MAX_BACKOFF_SECONDS, 0.5 * 2**self._failures))
        self._failures = min(self._failures + 1, 10)
        self._report(status, message)

    def _has_said(self, status: Status, message: str | None, now: float) -> bool:
        return (status, message) == self._reported and now - self._reported_at <= REPEAT_SECONDS / 2

    def _report(self, status: Status, message: str | None) -> None:
        now = time.monotonic()
        if (status, message) != self._reported:
            log.info("%s: %s", self.collector.name, f"{status}: {message}" if message else status)
        if not self._has_said(status, message, now):
            self._reported, self._reported_at = (status, message), now
            self._sink(self._clock.stamp(self._node, self.collector.name, None, status, message))


async def collect(
    collectors: Sequence[Collector], settings: Settings, node: str, sink: Sink, clock: Clock | None = None
) -> None:
    """Give `sink` every sample until cancelled, with a Tick after each round."""
    clock = clock or Clock()
    runners = [_Runner(collector, node, clock, sink) for collector in collectors]
    stages = [
        [runner for runner in runners if runner.collector.stage == stage]
        for stage in sorted({collector.stage for collector in collectors})
    ]
    sources = Sources(tuple(collector.name for collector in collectors if collector.finds_accelerators))
    beat = sources_due = time.monotonic()
    try:
        while True:
            if beat >= sources_due:
                sources_due = beat + REPEAT_SECONDS / 2
                sink(clock.stamp(node, "clock", sources))
            for stage in stages:
                await _run_stage(stage, min(GRACE_SECONDS, settings.interval / 2))
            sink(clock.stamp(node, "clock", Tick(settings.interval)))
            beat += settings.interval
            if beat < time.monotonic():  # after a suspension, go on from now with no burst of rounds
                beat = time.monotonic() + settings.interval / 2
            await asyncio.sleep(beat - time.monotonic())
    finally:
        tasks = [runner.task for runner in runners if runner.task]
        for task in tasks:
            task.cancel()
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            for collector in collectors:
                collector.close()
        await _unload(collectors)


async def _unload(collectors: Sequence[Collector]) -> None:
    if not await threads.all_ended(EXIT_SECONDS):
        log.warning("a call has not returned, so its thread stays, and the drivers' libraries stay loaded")
        return
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(asyncio.gather(*(each.unload() for each in collectors)), EXIT_SECONDS)
    await threads.all_ended(EXIT_SECONDS)


async def _run_stage(stage: Sequence[_Runner], grace: float) -> None:
    now = time.monotonic()
    started = [runner for runner in stage if runner.start_if_due(now)]
    quick = [r.task for r in started if r.task and not (r.collector.streams or r.collector.every)]
    if quick:
        await asyncio.wait(quick, timeout=grace)
