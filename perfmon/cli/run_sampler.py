"""The process that samples `perfmon run`'s command. Whatever befalls it, the command goes on.

It writes a zero byte when the command may start. On stdin it then learns that the command did start
and, when that has ended, its figures. It writes the report, which is summed as samples come.
"""

import asyncio
import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from perfmon.cli.log import log, start_log
from perfmon.cli.output import needs_ascii
from perfmon.cli.run_supervisor import STARTED
from perfmon.collectors.base import Collector, Settings
from perfmon.collectors.perf.counters import Counters
from perfmon.collectors.processes.descendants import Orphans
from perfmon.collectors.scheduler import Clock, collect
from perfmon.errors import PerfmonError
from perfmon.feeds.local import local_collectors, node_name
from perfmon.recording.masking import mask
from perfmon.recording.recorder import Recorder
from perfmon.reports.recorded.evaluation import Evaluation
from perfmon.reports.render.text import SCREEN_LINES, render_text
from perfmon.samples import Sample, Tick
from perfmon.samples.run import TASK_MARK, RunResult
from perfmon.text import plain, to_ascii

EXEC_SECONDS = 0.1  # for the command to take the place of the process that was held for it
COMMAND_LIMIT = 1024


class Plan(msgspec.Struct):
    output: str | None
    overwrite: bool
    interval: float
    mpi: bool
    counters: bool
    task: int | None
    cores: int
    job: str | None
    log: str | None = None
    stacks: bool = True


def main(plan: str) -> None:
    # A signal to the whole job must not cost the report. The supervisor left them blocked.
    for number in (
        signal.SIGHUP,
        signal.SIGINT,
        signal.SIGQUIT,
        signal.SIGTERM,
        signal.SIGUSR1,
        signal.SIGUSR2,
    ):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        decoded = msgspec.json.decode(plan, type=Plan)
        if decoded.log:
            start_log(Path(decoded.log))
        text = asyncio.run(Run(decoded, int(sys.argv[1]), sys.argv[2:]).watch())
    except Exception as error:
        log.exception("the run has no report")
        text = f"perfmon: no report: {plain(f'{type(error).__name__}: {error}')}\n"
    os.write(1, (to_ascii(text) if needs_ascii() else text).encode(errors="replace"))
    os._exit(0)


class Run:
    def __init__(self, plan: Plan, pid: int, argv: Sequence[str]) -> None:
        self._plan, self._pid = plan, pid
        self._command = mask(shlex.join(argv))[:COMMAND_LIMIT].encode(errors="replace").decode()
        self._node = node_name() if plan.task is None else f"{node_name()}{TASK_MARK}{plan.task}"
        self._settings = Settings(
            interval=plan.interval, pids=(pid,), mpi=plan.mpi, stacks=plan.stacks, subreaper=os.getppid()
        )
        self._clock, self._recorder, self._evaluation = Clock(), Recorder(), Evaluation()
        self._fault: Exception | None = None
        self._early: list[Sample] | None = []  # no file is touched until the command has started
        self._note: str | None = None  # of the file

    async def watch(self) -> str:
        """The report, once the command has ended."""
        try:
            result = await self._sample()
        finally:
            path = self._recorder.path
            self._recorder.stop()
        if result is None:
            return ""
        if self._fault:
            raise self._fault
        note = self._recorder.problem or self._note or (f"recorded to {path}" if path else None)
        notes = f"perfmon: {plain(note)}\n" if note else ""
        lines = SCREEN_LINES - 3 - bool(notes)  # the times come first
        return render_text(self._evaluation.document(self._command), lines=lines) + notes

    def _start_recording(self) -> str | None:
        """A job may have queued for days, so a file that cannot be written does not stop it."""
        plan = self._plan
        if plan.output is None:
            return None
        path = Path(plan.output)
        try:
            if plan.task is not None:
                path = path.with_name(f"{path.stem}.{plan.task}{path.suffix}")
            return self._record_to_free_file(path)
        except (PerfmonError, OSError, ValueError) as error:
            return str(error)

    def _record_to_free_file(self, path: Path) -> str | None:
        """The name itself if it is free, or else with -2, -3... Only the first is ever overwritten."""
        free, number = path, 1
        while True:
            try:
                self._recorder.start(free, overwrite=self._plan.overwrite and free == path)
                break
            except PerfmonError:
                if not free.is_file():
                    raise
            number += 1
            free = path.with_name(f"{path.stem}-{number}{path.suffix}")
        why = "is in use or cannot be written" if self._plan.overwrite else "exists"
        return None if free == path else f"{path} {why}, so this run was recorded to {free}"

    def _add(self, sample: Sample) -> None:
        if self._early is None:
            self._recorder.add(sample)
        else:
            self._early.append(sample)
        try:
            self._evaluation.add(sample)
        except Exception as error:  # the recording goes on
            if not self._fault:
                log.exception("the evaluation raised an exception")
            self._fault = error

    async def _sample(self) -> RunResult | None:
        """None if the command never started, or the supervisor was killed."""
        collectors = local_collectors(self._settings)
        counters, orphans = Counters(), Orphans(os.getppid())
        if self._plan.counters:
            await counters.attach(self._pid)
        await self._read_meters(collectors)
        os.write(1, b"\0")
        supervisor = await _standard_input()
        if await supervisor.read(len(STARTED)) != STARTED:
            await counters.finish()
            return None
        self._note = self._start_recording()
        early, self._early = self._early, None
        for sample in early or ():
            self._recorder.add(sample)
        ending = asyncio.create_task(supervisor.readline())
        await asyncio.wait([ending], timeout=EXEC_SECONDS)
        sampling = asyncio.create_task(
            collect(collectors, self._settings, self._node, self._add, self._clock)
        )
        figures = (await ending).split()
        all_cpu_seconds = round(orphans.all_cpu_seconds(), 2)
        await _cancel(sampling)
        counts = await counters.finish()
        if not figures:
            return None
        await self._read_meters(collectors)
        status, resident, read, written = (int(figures[place]) for place in (0, 4, 5, 6))
        real, user, system = (round(float(figure), 6) for figure in figures[1:4])
        result = RunResult(
            self._command,
            status,
            real,
            user,
            system,
            largest_resident_bytes=resident,
            read_bytes=read,
            written_bytes=written,
            counters=counts,
            counters_note=counters.problem,
            cores=self._plan.cores,
            job=self._plan.job,
            all_cpu_seconds=all_cpu_seconds,
        )
        self._add(self._clock.stamp(self._node, "run", result))
        return result

    async def _read_meters(self, collectors: Sequence[Collector]) -> None:
        """One round of the devices and the host, so that energy counts from the start to the end."""
        done = asyncio.Event()

        def add(sample: Sample) -> None:
            if isinstance(sample.reading, Tick):
                done.set()
            else:
                self._add(sample)

        meters = [collector for collector in collectors if collector.stage == 0 and not collector.streams]
        round_ = asyncio.create_task(collect(meters, self._settings, self._node, add, self._clock))
        await done.wait()
        await _cancel(round_)


async def _standard_input() -> asyncio.StreamReader:
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
    )
    return reader


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
