"""Follows a job through ssh to its nodes, for a batch system that has no launcher to carry the agents."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from perfmon.collectors.base import Failed, Settings
from perfmon.collectors.sources import Placement
from perfmon.errors import PerfmonError
from perfmon.feeds.ssh import follow_job_hosts
from perfmon.samples import CONNECTING, LINK_SOURCE, Sample, Sink, Status
from perfmon.samples.job import Jobs

# Between questions to the batch system, whose server everyone shares. The pause doubles with each one.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2.0, 300.0

Locate = Callable[[str], Awaitable[Placement]]


async def follow_job(job_id: str, system: str, locate: Locate, settings: Settings, sink: Sink) -> str | None:
    """Runs until the job ends, and then returns a line that says so. `system` is a name for messages."""
    try:
        job = await locate(job_id)
    except Failed as error:
        raise PerfmonError(f"cannot ask {system} about job {job_id[:40]}: {error}") from error
    if job.obstacle:
        raise PerfmonError(f"job {job_id} {job.obstacle}")
    watch = _EndWatch(job.id, locate, sink)
    following = asyncio.create_task(follow_job_hosts(job.id, job.hosts, settings, watch.pass_on))
    ending = asyncio.create_task(watch.wait())
    try:
        await asyncio.wait([following, ending], return_when=asyncio.FIRST_COMPLETED)
        if following.done():
            return following.result()
        ending.result()
        return f"job {job_id} has ended"
    finally:
        following.cancel()
        ending.cancel()
        await asyncio.gather(following, ending, return_exceptions=True)


class _EndWatch:
    """Asks whether the job has ended when its nodes suggest so, and otherwise seldom."""

    def __init__(self, job_id: str, locate: Locate, sink: Sink) -> None:
        self._job_id, self._locate, self._sink = job_id, locate, sink
        self._had_job: set[str] = set()  # nodes
        self._in_doubt: set[str] = set()  # nodes that have lost the job, or their connection
        self._doubt = asyncio.Event()

    def pass_on(self, sample: Sample) -> None:
        if isinstance(sample.reading, Jobs):
            if any(job.id == self._job_id for job in sample.reading.jobs):
                self._had_job.add(sample.node)
                self._in_doubt.discard(sample.node)
            elif sample.node in self._had_job:
                self._in_doubt.add(sample.node)
        elif sample.source == LINK_SOURCE and sample.status == Status.FAILED and sample.message != CONNECTING:
            self._in_doubt.add(sample.node)
        if self._in_doubt:
            self._doubt.set()
        self._sink(sample)

    async def wait(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            self._doubt.clear()
            try:
                await asyncio.wait_for(self._doubt.wait(), LONGEST_PAUSE_SECONDS)
            except asyncio.TimeoutError:
                pause = FIRST_PAUSE_SECONDS
            with contextlib.suppress(Failed):  # the job may well outlive a fault of the server
                if (await self._locate(self._job_id)).has_ended:
                    return
            await self._rest(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _rest(self, seconds: float) -> None:
        """A long rest is cut short when a further node falls into doubt."""
        in_doubt = len(self._in_doubt)
        for _ in range(round(seconds / FIRST_PAUSE_SECONDS)):
            await asyncio.sleep(FIRST_PAUSE_SECONDS)
            if len(self._in_doubt) > in_doubt:
                return
