"""Readings of the user's Slurm jobs on this node."""

from perfmon.samples.record import Reading, Record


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


class Jobs(Reading, frozen=True, tag="jobs"):
    jobs: tuple[Job, ...]  # the one to show first comes first
