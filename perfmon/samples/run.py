"""What `perfmon run` learns when its command ends."""

from perfmon.samples.record import Reading

# Each task of a parallel launch samples for itself, under the node name HOST/TASK.
TASK_MARK = "/"


class RunResult(Reading, frozen=True, tag="run_result"):
    command: str
    exit_status: int  # negative: the signal that ended it
    real_seconds: float
    user_seconds: float
    sys_seconds: float
    largest_resident_bytes: int | None = None  # of any one process
    read_bytes: int | None = None
    written_bytes: int | None = None
    counters: dict[str, float | None] | None = None
    counters_note: str | None = None  # why there are none
    cores: int | None = None  # those given to the command
    job: str | None = None  # the Slurm job that it ran in
    all_cpu_seconds: float | None = None  # with the orphans, which user and sys leave out
