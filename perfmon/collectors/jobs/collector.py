"""Follows the user's jobs on this node. The batch system is asked once about each, and never polled."""

import asyncio
import os
import time
from abc import abstractmethod
from collections.abc import Sequence
from itertools import takewhile

from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.jobs.gpus import holders
from perfmon.collectors.jobs.job import LocalJob
from perfmon.collectors.processes.collector import user_id
from perfmon.collectors.system import procfs
from perfmon.collectors.system.threads import DaemonThread
from perfmon.samples import AnyReading
from perfmon.samples.devices import Gpu, Gpus
from perfmon.samples.job import Jobs
from perfmon.samples.processes import Footprints

EVERY_SECONDS = 5.0  # between searches for jobs; a reading follows each, and any change
FIRST_ANSWER_SECONDS = 0.2  # a slower batch system's answer joins a later reading


class JobCollector(Collector):
    stage = 1
    question: str  # the command line that asks about a job, for `perfmon doctor`

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        super().__init__(settings, board)
        self._thread = DaemonThread()
        self._jobs: dict[str, LocalJob] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._due = 0.0
        self._last_pid = 0  # while it stands still, nothing was born anywhere
        self._posted: object = None  # what the last reading was made from

    @abstractmethod
    def _search(self, uid: int | None) -> None:
        """Bring `_jobs` up to date with that user's jobs (None is everyone), or raise Absent. On a thread."""

    async def read(self) -> Sequence[AnyReading]:
        now, last_pid = time.monotonic(), procfs.last_pid()
        due = now >= self._due
        if due:
            await self._thread.call(self._search_for_user)
            self._due = now + EVERY_SECONDS - self.settings.interval / 2
            await self._ask_about_new_jobs()
        if (
            due
            or last_pid != self._last_pid
            or not all(job.members.is_steady() for job in self._jobs.values())
        ):
            self._last_pid = last_pid
            await self._thread.call(self._update_members)
        jobs = sorted((job for job in self._jobs.values() if job.steps and not job.is_over), key=self._order)
        gpus = [gpu for reading in self.board.all(Gpus) for gpu in reading.gpus] if jobs else []
        basis = (
            [(job.id, job.members.work, job.granted) for job in jobs],
            [(gpu.id, holders(gpu)) for gpu in gpus],
            self.board.one(Footprints) is None,
        )
        if basis == self._posted and not due:
            return []
        self._posted = basis
        return [await self._thread.call(lambda: self._measure(jobs, gpus))]

    def close(self) -> None:
        self._thread.close()
        for job_id, question in list(self._questions.items()):
            if question.cancel():
                del self._questions[job_id]
        self._due = 0.0

    def _search_for_user(self) -> None:
        if self.settings.every_job:
            self._search(None)
        else:
            self._search(user_id(self.settings.user) if self.settings.user else os.getuid())

    async def _ask_about_new_jobs(self) -> None:
        for job_id in self._questions.keys() - self._jobs.keys():
            self._questions.pop(job_id).cancel()
        new = {
            job_id: asyncio.create_task(job.ask())
            for job_id, job in self._jobs.items()
            if job_id not in self._questions
        }
        self._questions |= new
        if new:
            self.notes.running(self.question)
            await asyncio.wait(new.values(), timeout=FIRST_ANSWER_SECONDS)

    def _update_members(self) -> None:
        for job in self._jobs.values():
            job.update(self.settings.pids)

    def _measure(self, jobs: list[LocalJob], gpus: list[Gpu]) -> Jobs:
        footprints = self.board.one(Footprints)
        self.notes.found = ", ".join(map(_whereabouts, jobs)) or "no job of this user's"
        self.notes.not_understood = next((job.complaint for job in jobs if job.complaint), "")
        inside = next((job for job in jobs if os.getpid() in job.steps), None)
        given = inside.granted.gpu_count if inside else None
        fenced = inside is not None and (given is None or len(gpus) <= given)
        return Jobs(tuple(job.measure(gpus, footprints, fenced and job is not inside) for job in jobs))

    def _order(self, job: LocalJob) -> tuple[bool, bool, int]:
        """The job that was asked for, then the one that perfmon is inside, then the newest."""
        number = int("".join(takewhile(str.isdecimal, job.id)) or 0)
        return job.id != self.settings.job, os.getpid() not in job.steps, -number


def _whereabouts(job: LocalJob) -> str:
    return f"job {job.id} in {job.cgroup.folder if job.cgroup else 'the environment of its processes'}"
