"""Readings of the user's batch jobs on this node."""

from perfmon.samples.record import Reading, Record


class Scheduler(Record, frozen=True):
    """How to ask a scheduler for things. It travels with the job, so that advice and replay need no list.

    The defaults are Slurm's words, since a recording that names no scheduler was made under Slurm.
    """

    name: str = "Slurm"
    cores_request: str = "--cpus-per-task={count}, on both sbatch and srun"
    gpus_request: str = "--gres=gpu:{count}"

    def ask_for_cores(self, count: int) -> str:
        """For each task."""
        return self.cores_request.replace("{count}", str(count))

    def ask_for_gpus(self, count: int) -> str:
        return self.gpus_request.replace("{count}", str(count))


class Job(Record, frozen=True):
    id: str
    name: str | None = None
    user: str | None = None
    elapsed_seconds: float | None = None
    limit_seconds: float | None = None
    nodes: int | None = None
    tasks: int | None = None
    cores_per_task: int | None = None
    # The rest is this node's part.
    cores: str | None = None
    cpu_seconds: float | None = None  # since the job began
    memory_used_bytes: int | None = None  # without file cache
    memory_cache_bytes: int | None = None
    memory_limit_bytes: int | None = None
    gpu_count: int | None = None
    gpus: tuple[str, ...] | None = None  # UUIDs or PCI addresses; None where they cannot be told
    pids: tuple[int, ...] = ()  # without perfmon and Slurm's own processes
    array_id: str | None = None  # 9_1, as squeue shows a task of an array; `id` is its own number
    scheduler: Scheduler = Scheduler()


class Jobs(Reading, frozen=True, tag="jobs"):
    jobs: tuple[Job, ...]  # the one to show first comes first
