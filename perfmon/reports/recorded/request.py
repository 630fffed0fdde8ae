"""The request to its scheduler that would have fitted a run."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from perfmon.causes import Cause
from perfmon.reports.recorded.hosts import JOB, HostFigures, own_gpus, runs_through_srun
from perfmon.reports.recorded.node import NodeTotals
from perfmon.samples.job import Scheduler
from perfmon.units import GIB, MIB

MEMORY_MARGIN = 1.2
SLACK_CORES = 0.15  # so that 2.1 busy cores do not ask for 3
USUAL_TICKS = 0.95  # a burst in fewer ticks than the rest is not worth holding cores for
WANTS_CORES = frozenset({Cause.TOO_FEW_WORKERS, Cause.NO_WORKERS, Cause.TOO_FEW_CORES})


@dataclass(frozen=True)
class Request:
    cpus_per_task: int
    memory_bytes: int  # for each node, like the GPUs
    gpus: int | None
    note: str | None
    flags: str = ""  # all of it, in the words of the run's scheduler

    def options(self) -> str:
        return self.flags or Scheduler().ask_for_run(self.cpus_per_task, self.memory_bytes, self.gpus)


def fitted_request(
    hosts: Mapping[str, Sequence[NodeTotals]], figures: Sequence[HostFigures], causes: Collection[str]
) -> Request | None:
    """None outside a job, and where the figures do not cover the job's tasks."""
    cpus, memory, gpus, had_gpus = [], [], [], False
    task_counts, scheduler = [], Scheduler()
    for host in figures:
        tasks = hosts[host.name]
        jobs = [job for task in tasks for job in task.own_jobs()]
        ids = {job.latest.id for job in jobs} | {
            task.result.job for task in tasks if task.result and task.result.job
        }
        unseen = host.scope != JOB and any(map(runs_through_srun, tasks))
        if len(ids) != 1 or unseen or host.busy_cores is None or not host.peak_memory_bytes:
            return None
        job = jobs[0].latest if jobs else None
        busy = max(host.busy_cores, sum(_usual_peak(task.busy_tenths) for task in tasks))
        given = host.cores or busy
        needed = given if WANTS_CORES.intersection(causes) else min(busy, given)
        if tasks[0].name != host.name:
            task_count = len(tasks)
        else:
            per_task = job.cores_per_task if job else None
            task_count = max(1, round(given / per_task)) if per_task else 1
        task_counts.append(task_count)
        scheduler = job.scheduler if job else scheduler
        cpus.append(max(1, math.ceil(needed / task_count - SLACK_CORES)))
        # The job's own count also holds what is not the command's, such as /dev/shm and perfmon.
        memory.append(max([host.peak_memory_bytes, *(job.peak_memory_bytes for job in jobs)]))
        gpus.append(sum(_worked(gpu.busy.value, gpu.used) for gpu in own_gpus(tasks).values()))
        had_gpus = had_gpus or bool(job and job.gpu_count)
    if not cpus:
        return None
    note = None
    if Cause.TOO_FEW_CORES in causes:
        cpus, note = (
            [2 * count for count in cpus],
            "twice the cores, as a first step: the workers queued for them",
        )
    elif WANTS_CORES.intersection(causes):
        note = "keep the cores: more workers will need them"
    elif had_gpus and not max(gpus) and all(task.devices.gpus for tasks in hosts.values() for task in tasks):
        note = "and no GPU"
    memory_bytes, gpu_count = _round_up(max(memory) * MEMORY_MARGIN), max(gpus) or None
    flags = scheduler.ask_for_run(max(cpus), memory_bytes, gpu_count, max(task_counts), len(figures))
    return Request(max(cpus), memory_bytes, gpu_count, note, flags)


def _worked(percent: float | None, held: bool) -> bool:
    return held if percent is None else percent > 0


def _usual_peak(tenths: Counter[int]) -> float:
    left = USUAL_TICKS * tenths.total()
    for busy, ticks in sorted(tenths.items()):
        left -= ticks
        if left <= 0:
            return busy / 10
    return 0.0


def _round_up(count: float) -> int:
    step = GIB if count > 1000 * MIB else 100 * MIB
    return math.ceil(count / step) * step
