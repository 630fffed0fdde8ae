"""What `perfmon run` learns when its command ends."""

from perfmon.samples.record import Reading


class RunResult(Reading, frozen=True, tag="run_result"):
    command: str
    exit_status: int
    real_seconds: float
    user_seconds: float
    sys_seconds: float
    largest_resident_bytes: int | None = None  # of any one process
    read_bytes: int | None = None
    written_bytes: int | None = None
    counters: dict[str, float | None] | None = None
