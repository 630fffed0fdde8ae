"""Readings of the user's batch jobs on this node."""

from perfmon.samples.record import Reading, Record
from perfmon.units import GIB, MIB


class Scheduler(Record, frozen=True):
    """How to ask a scheduler for things. It travels with the job, so that advice and replay need no list.

    The defaults are Slurm's words, since a recording that names no scheduler was made under Slurm.
    """

    name: str = "Slurm"
    cores_request: str = "--cpus-per-task={count}, on both sbatch and srun"
    gpus_request: str = "--gres=gpu:{count}"
    # A whole request. It may also name {nodes}, and the {tasks} and {node_cores} of each.
    run_request: str = "--cpus-per-task={task_cores} --mem={memory}"
    run_gpus_request: str = " --gpus-per-node={count}"  # follows it
    gibibytes: str = "G"
    mebibytes: str = "M"
    binding: str | None = None  # how to give each task its cores, where asking for them does not

    def ask_for_cores(self, count: int) -> str:
        """For each task."""
        return self.cores_request.replace("{count}", str(count))

    def bind_to_cores(self, count: int) -> str | None:
        return self.binding and self.binding.replace("{count}", str(count))

    def ask_for_gpus(self, count: int) -> str:
        return self.gpus_request.replace("{count}", str(count))

    def ask_for_run(
        self, task_cores: int, memory_bytes: int, gpus: int | None, tasks: int = 1, nodes: int = 1
    ) -> str:
        """The memory, the GPUs and the tasks are those of each node."""
        if memory_bytes >= GIB:
            memory = f"{memory_bytes // GIB}{self.gibibytes}"
        else:
            memory = f"{memory_bytes // MIB}{self.mebibytes}"
        values = {
            "{task_cores}": task_cores,
            "{node_cores}": task_cores * tasks,
            "{memory}": memory,
            "{tasks}": tasks,
            "{nodes}": nodes,
            "{count}": gpus,
        }
        request = self.run_request + self.run_gpus_request if gpus else self.run_request
        for name, value in values.items():  # not str.format: a recording's text is not to be trusted
            request = request.replace(name, str(value))
        return request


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
    pids: tuple[int, ...] = ()  # without perfmon and the scheduler's own processes
    array_id: str | None = None  # 9_1, as squeue shows a task of an array; `id` is its own number
    scheduler: Scheduler = Scheduler()
    core_count: int | None = None  # on this node, for a job that is not bound to any `cores`


class Jobs(Reading, frozen=True, tag="jobs"):
    jobs: tuple[Job, ...]  # the one to show first comes first
