"""`perfmon run`. This process becomes the supervisor, which starts the command and the sampler."""

import json
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

import click

from perfmon.cli import run_supervisor
from perfmon.cli.options import interval_option, no_stacks_option

# How each launcher tells a task how many there are, and which it is.
TASK_VARIABLES = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("WORLD_SIZE", "RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)


@click.command(options_metavar="[OPTIONS] [--]", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Keep the recording. Each task of a parallel launch adds its number: run.jsonl.3.gz.",
)
@click.option(
    "--overwrite", is_flag=True, help="Replace FILE if it exists, in place of numbering the new one."
)
@interval_option
@click.option("--mpi", is_flag=True, help="Sample each rank's share of time in MPI, with perf.")
@click.option("--counters", is_flag=True, help="Count cycles, instructions and cache misses, with perf.")
@no_stacks_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    output: Path | None,
    overwrite: bool,
    interval: float,
    mpi: bool,
    counters: bool,
    command: tuple[str, ...],
    no_stacks: bool = False,
) -> None:
    """Run COMMAND, and print on stderr what limited it.

    The command's input, output, terminal, signals and exit status pass through untouched.
    """
    task = task_number(os.environ)
    plan = {
        "output": output and str(output),
        "overwrite": overwrite,
        "interval": interval,
        "mpi": mpi,
        "counters": counters,
        "stacks": not no_stacks,
        "task": task,
        "log": click.get_current_context().meta.get("log"),
        "cores": given_cores(os.environ, task),
        "job": os.environ.get("SLURM_JOB_ID") if "SLURMD_NODENAME" in os.environ else None,
    }
    # Not -m, which would let the files in the user's folder stand in for Python's own modules.
    sampler = (
        f"import sys; sys.path[:] = {sys.path!a}; "
        f"from perfmon.cli.run_sampler import main; main({json.dumps(plan)!a})"
    )
    # A Python that is starting answers Ctrl-C with a traceback, so the signal waits until it has started.
    was_blocked = signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    unblock = [] if was_blocked else [run_supervisor.UNBLOCK_INTERRUPT]
    supervisor = [sys.executable, "-I", "-S", run_supervisor.__file__, *unblock, sampler, *command]
    os.execve(sys.executable, supervisor, run_supervisor.original_environment())


def _count(environment: Mapping[str, str], name: str) -> int | None:
    value = environment.get(name, "")
    return int(value) if value.isdecimal() else None


def task_number(environment: Mapping[str, str]) -> int | None:
    """None unless this is one of several tasks."""
    numbers = (
        _count(environment, rank) for size, rank in TASK_VARIABLES if (_count(environment, size) or 0) > 1
    )
    return next((number for number in numbers if number is not None), None)


def given_cores(environment: Mapping[str, str], task: int | None) -> int:
    """Slurm's count too, since not every cluster binds a job to its cores."""
    allowed = len(os.sched_getaffinity(0))
    if task is not None and task == _count(environment, "SLURM_PROCID"):
        return min(allowed, _count(environment, "SLURM_CPUS_PER_TASK") or 1)
    return min(allowed, _count(environment, "SLURM_CPUS_ON_NODE") or allowed)
