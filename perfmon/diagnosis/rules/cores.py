"""What keeps a trainer from having more cores, and how to lift it."""

import math
from typing import NamedTuple

from perfmon.diagnosis.evidence import Case
from perfmon.samples.job import Job
from perfmon.text import plural
from perfmon.units import format_ranges, parse_ranges

HEADROOM = 1.15  # a loader that only just keeps up still starves now and then
# Other processes are the cause when they take at least this much.
OTHERS_CORES, OTHERS_SHARE = 0.5, 0.35
NOT_WORKERS = "more workers will not help"


class CoreLimit(NamedTuple):
    evidence: str
    advice: str


def gain_within_cores(case: Case) -> float:
    if case.spare_cores is None or case.used_cores <= 0:
        return math.inf
    return 1 + case.spare_cores / case.used_cores


def core_limit(case: Case, no_use: str = NOT_WORKERS) -> CoreLimit:
    node, cores = case.stall.node, case.cores
    listed = f"{plural(len(cores), 'core')} (CPU {format_ranges(cores)})"
    needed = math.ceil(case.used_cores * case.best_gain * HEADROOM)
    wanted = max(needed, len(cores) // case.rivals + 1)  # by each rank
    if case.quota:
        advice = f"Raise the container's CPU limit to {wanted * case.rivals} cores; {no_use}"
        return CoreLimit(f"a CPU quota of {plural(case.quota, 'core')}", advice)
    trainers_cores = parse_ranges(case.trainer.family.trainer.cores or "")
    if cores < trainers_cores:
        return CoreLimit(
            f"the workers are pinned to {listed}, the trainer has {len(trainers_cores)}",
            "Unpin the workers: unset KMP_AFFINITY and OMP_PROC_BIND, or reset affinity in worker_init_fn",
        )
    if case.others_cores >= max(OTHERS_CORES, OTHERS_SHARE * len(cores)):
        return CoreLimit(
            f"other processes take {case.others_cores:.1f} of its {listed}",
            f"Stop or move the other work on these cores; {no_use}",
        )
    full = f"{listed} allowed, {case.free_cores or 0:.1f} free"
    if case.rivals > 1:
        full += f", for {case.rivals} ranks"
    if node.job:
        return CoreLimit(full, f"{_request(case, node.job, needed, wanted)}; {no_use}")
    given = node.host.allowed(node.job_cores)
    if cores < given:
        advice = f"Widen the job's affinity (taskset, numactl, KMP_AFFINITY); {no_use}"
        return CoreLimit(f"pinned to {listed} of {len(given)}", advice)
    return CoreLimit(full, f"Give it {wanted * case.rivals} cores, or make batches cheaper; {no_use}")


def _request(case: Case, job: Job, needed: int, wanted: int) -> str:
    """Under torchrun one task holds all of a node's ranks. The request is always more than the job has."""
    node = case.stall.node
    ranks = max(case.rivals, sum(map(node.is_our_process, node.processes.trainers)))
    job_cores = len(parse_ranges(job.cores or "")) or job.core_count or 0
    tasks = _tasks_on_node(job, job_cores)
    ranks_per_task = math.ceil(ranks / tasks)
    has = max(job.cores_per_task or 0, job_cores // tasks)
    fair_share = min(has, has // ranks_per_task * case.rivals)  # of the ranks that are bound together
    binding = job.scheduler.bind_to_cores(fair_share)
    if binding and len(case.cores) < fair_share:
        return f"The job has more cores than the ranks are bound to: launch with {binding}"
    each_rank = wanted if ranks_per_task == 1 else needed
    request = f"Ask for {job.scheduler.ask_for_cores(max(each_rank * ranks_per_task, has + 1))}"
    return request if ranks_per_task == 1 else f"{request} (each task runs {ranks_per_task} ranks)"


def _tasks_on_node(job: Job, job_cores: int) -> int:
    if job.tasks:
        return math.ceil(job.tasks / (job.nodes or 1))
    if job.cores_per_task:
        return max(1, job_cores // job.cores_per_task)
    return 1
