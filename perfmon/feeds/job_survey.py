"""Looks at each of the user's running jobs, a few at a time, and is gentle on the scheduler."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from perfmon.collectors.base import Failed, Settings
from perfmon.collectors.batch_systems import BATCH_SYSTEMS, installed_systems
from perfmon.diagnosis.claims import UNNAMED
from perfmon.diagnosis.job_summary import JobSummary, summarise, worst_first
from perfmon.errors import PerfmonError
from perfmon.feeds.live import Live, run_feed
from perfmon.feeds.remote import follow_job
from perfmon.model.snapshot import Snapshot, Verdict, VerdictState
from perfmon.monitor import Monitor
from perfmon.samples import Sample

AT_ONCE = 4  # each look is a step in the job, or a connection to each of its nodes
START_GAP_SECONDS = 0.25  # between the starts of two looks
LIST_SECONDS = 60.0  # between questions about which jobs run
ANSWER_SECONDS = 30.0
AGAIN_SECONDS = 300.0  # before a job is looked at again
# A look lasts long enough for a step rate and a mild loss, and longer while the verdict may change.
LEAST_SECONDS, UNDECIDED_SECONDS, SUSPECTED_SECONDS = 10.0, 20.0, 45.0

NOT_YET = Verdict(state=VerdictState.STARTING, summary="Waiting for its turn")
CONNECTING = Verdict(state=VerdictState.STARTING, summary="Connecting to its nodes")


async def running_jobs() -> list[str]:
    systems = installed_systems()
    if not systems:
        names = " or ".join(system.words.name for system in BATCH_SYSTEMS)
        raise PerfmonError(f"no {names} command is on PATH, so there are no jobs to list")
    jobs, problems = [], []
    for system in systems:
        try:
            jobs += await asyncio.wait_for(system.running_jobs(), ANSWER_SECONDS)
        except Failed as error:
            problems.append(f"cannot ask {system.words.name} for your jobs: {error}")
        except asyncio.TimeoutError:
            problems.append(f"{system.words.name} gave no list of your jobs in {ANSWER_SECONDS:g} s")
    if problems and not jobs:  # a site may have one system's commands, and run the other
        raise PerfmonError(problems[0])
    return list(dict.fromkeys(jobs))


class JobSurvey:
    def __init__(self, job_ids: list[str]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.problem: str | None = None  # why the list may be out of date
        self._summaries = {job_id: JobSummary(id=job_id, verdict=NOT_YET) for job_id in job_ids}
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._starting = asyncio.Lock()

    @property
    def jobs(self) -> list[JobSummary]:
        return sorted(self._summaries.values(), key=worst_first)

    async def look_once(self) -> None:
        await asyncio.gather(*(self._look(job_id, may_stay=False) for job_id in self._summaries))

    async def keep_looking(self) -> NoReturn:
        visits: dict[str, asyncio.Task[NoReturn]] = {}
        try:
            while True:
                for job_id in visits.keys() - self._summaries.keys():
                    visits.pop(job_id).cancel()
                for job_id in self._summaries:
                    if job_id not in visits:
                        visits[job_id] = asyncio.create_task(self._visit(job_id))
                await asyncio.sleep(LIST_SECONDS)
                for visit in visits.values():
                    if visit.done():  # only by a fault of ours, which must not leave a row that looks current
                        visit.result()
                await self._refresh_list()
        finally:
            for visit in visits.values():
                visit.cancel()
            await asyncio.gather(*visits.values(), return_exceptions=True)

    async def _refresh_list(self) -> None:
        try:
            job_ids = await running_jobs()
        except PerfmonError as error:
            self.problem = str(error)
        else:
            self.problem = None
            known = self._summaries
            self._summaries = {id_: known.get(id_) or JobSummary(id=id_, verdict=NOT_YET) for id_ in job_ids}
        self.on_change()

    async def _visit(self, job_id: str) -> NoReturn:
        while True:
            await self._look(job_id, may_stay=True)
            await asyncio.sleep(AGAIN_SECONDS)

    async def _look(self, job_id: str, *, may_stay: bool) -> None:
        async with self._turns:
            async with self._starting:
                await asyncio.sleep(START_GAP_SECONDS)
            if job_id in self._summaries and not self._summaries[job_id].time:
                self._update(JobSummary(id=job_id, verdict=CONNECTING))
            try:
                has_ended = await self._follow(job_id, may_stay)
            except PerfmonError as error:
                verdict = Verdict(state=VerdictState.UNKNOWN, summary=str(error))
                self._update(JobSummary(id=job_id, verdict=verdict))
                return
            if has_ended:
                self._summaries.pop(job_id, None)
                self.on_change()

    async def _follow(self, job_id: str, may_stay: bool) -> bool:
        """Returns whether the job has ended. While all jobs fit at once it stays, to save steps."""
        look = _Look(job_id)

        def take(sample: Sample) -> bool:
            if not look.add(sample):
                return False
            is_over = look.has_verdict()
            if is_over or not self._has_been_seen(job_id, look):
                self._update(look.summary())
            return is_over and not (may_stay and len(self._summaries) <= AT_ONCE)

        settings = Settings(gpm=False, stacks=False)
        live = Live(settings, lambda sink: follow_job(job_id, settings, sink), True, None)
        return await run_feed(live, take, asyncio.Event()) is not None

    def _has_been_seen(self, job_id: str, look: "_Look") -> bool:
        """By an earlier look, whose verdict stays until this one has its own."""
        seen_at = self._summaries[job_id].time if job_id in self._summaries else None
        return seen_at is not None and seen_at != look.shown_at

    def _update(self, summary: JobSummary) -> None:
        if summary.id in self._summaries:
            self._summaries[summary.id] = summary
            self.on_change()


class _Look:
    def __init__(self, job_id: str) -> None:
        self.shown_at: str | None = None  # the time of its latest summary
        self._job_id = job_id
        self._monitor = Monitor(job_id)
        self._began: float | None = None

    def add(self, sample: Sample) -> bool:
        """True at each tick, once some node has answered."""
        if self._began is None and sample.node and sample.reading:
            self._began = sample.time
        return self._monitor.add(sample) and self._began is not None

    def has_verdict(self) -> bool:
        monitor = self._monitor
        seconds = monitor.now - (self._began or monitor.now)
        if any(suspicion.can_be_told for suspicion in monitor.suspicions):
            return seconds >= SUSPECTED_SECONDS
        is_unexplained = any(episode.cause == UNNAMED for episode in monitor.ledger.standing)
        if is_unexplained or monitor.is_undecided():
            return seconds >= UNDECIDED_SECONDS
        return seconds >= LEAST_SECONDS

    def summary(self) -> JobSummary:
        lost_seconds = sum(self._monitor.ledger.lost_totals().values())
        summary = summarise(self._job_id, self._snapshot(), self._monitor.nodes, lost_seconds)
        self.shown_at = summary.time
        return summary

    def _snapshot(self) -> Snapshot:
        monitor = self._monitor
        if monitor.has_many_nodes:  # one node's processes will do for the step rate
            return monitor.snapshot(processes_of=monitor.nodes[0].name, ranks=False)
        return monitor.snapshot()
