"""What a lesson's job does. It comes in a variable, as a command line would give the answer away."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

FAULT_MARK = Path("fault")  # the fault begins when this file appears


@dataclass(frozen=True)
class Plan:
    step_seconds: float = 0.1  # on the device
    first_tile: int | None = None  # it runs on four tiles, and not on a GPU
    tile_loads: tuple[float, float] = (0.004, 0.002)
    spare_gpu: bool = False
    ranks: int = 1
    faulty_rank: int = 0
    one_core: bool = False
    workers: int = 2
    threads: int = 0  # a loader of threads, in place of the DataLoader
    batch_seconds: float = 0.01  # of CPU, to make one batch
    epoch_steps: int = 50_000
    index_seconds: float = 0.0  # of CPU, for each new worker
    # The faults.
    slow_batch_seconds: float | None = None
    source: str = "memory"  # or disk, or server
    metrics_seconds: float = 0.0  # after each step
    evaluate_every: int | None = None
    save_every: int | None = None
    hangs: bool = False
    overheats: bool = False
    leaks: bool = False


PLAN = Plan(**json.loads(os.environ.get("LESSON_PLAN", "{}")))
RANK = int(os.environ.get("RANK", "0"))
SERVER = os.environ.get("LESSON_SERVER", "")


def has_fault():
    return PLAN.faulty_rank == RANK and FAULT_MARK.exists()


def for_cpu_seconds(seconds):
    """Repeats real work for a set time, so that a lesson comes out alike on any machine."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        yield


def for_seconds(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield
