"""Simulated samples of a node on which each GPU belongs to a job of its own."""

from msgspec.structs import replace

from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import Processes
from tests.rigs.standard_node import SimulatedNode


def shared_rounds(count, starved, *, job_seconds=0, gpus=3, without_job=()):
    """Trainer n is job n + 1. After each `job_seconds`, all of them end, and the next ones begin."""
    node = SimulatedNode(gpus=gpus, workers=2, cores=4 * gpus, starved=starved, restart_every=job_seconds)
    for second, samples in enumerate(node.rounds(count)):
        first = 1 + gpus * (second // job_seconds if job_seconds else 0)
        table = next((sample for sample in samples if isinstance(sample.reading, Processes)), None)
        if not table:
            yield samples
            continue
        pids = [process.pid for process in table.reading.processes]
        jobs = tuple(
            Job(str(first + n), f"$(touch {n})", f"user{n}", pids=tuple(pids[3 * n : 3 * n + 3]))
            for n in range(gpus)
            if n not in without_job
        )
        yield [replace(table, source="slurm", reading=Jobs(jobs)), *samples]
