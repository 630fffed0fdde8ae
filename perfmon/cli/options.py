"""The options that the live commands share, and the feed that they choose."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from perfmon.cli.signals import uninterrupted
from perfmon.collectors.base import Settings
from perfmon.errors import PerfmonError
from perfmon.feeds.live import MAX_INTERVAL, MIN_INTERVAL, open_live
from perfmon.feeds.live import Live as Live
from perfmon.text import plain

if TYPE_CHECKING:
    from perfmon.recording.recorder import Recorder

F = TypeVar("F", bound=Callable[..., Any])


class Finite(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


def _pids(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[int, ...]:
    words = [word.strip() for value in values for word in value.split(",")]
    if wrong := [word for word in words if not word.isdecimal() or not 0 < int(word) < 1 << 31]:
        raise click.BadParameter(f"{wrong[0]!r} is not a process id.")
    return tuple(map(int, words))


def _stack(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda command: functools.reduce(
        lambda done, decorate: decorate(done), reversed(decorators), command
    )


interval_option = click.option(
    "-i",
    "--interval",
    type=Finite(MIN_INTERVAL, MAX_INTERVAL),
    default=1.0,
    metavar="SECONDS",
    help="Time between readings (default 1).",
)
_local_process_options = _stack(
    click.option(
        "-p",
        "--pid",
        "pids",
        multiple=True,
        callback=_pids,
        metavar="PID",
        help="Watch these processes and their descendants.",
    ),
    click.option("-u", "--user", metavar="NAME", help="Watch this user's processes."),
    click.option("--all", "everyone", is_flag=True, help="List everyone's processes."),
)
_remote_options = _stack(
    click.option("-j", "--job", metavar="ID", help="Follow every node of this Slurm or PBS job."),
    click.option("--hosts", metavar="LIST", help="Follow these hosts through ssh, such as 'gpu[01-04]'."),
)
process_options = _stack(_local_process_options, _remote_options)
no_stacks_option = click.option(
    "--no-stacks", is_flag=True, help="Never read the job's Python stacks, which takes reading its memory."
)
_duration_option = click.option(
    "--duration", type=Finite(0, min_open=True), metavar="SECONDS", help="Stop after this long."
)
_signal_options = _stack(
    click.option("--mpi", is_flag=True, help="Sample each MPI rank's time in MPI, with perf."),
    click.option(
        "--no-gpm", is_flag=True, help="Leave NVIDIA's GPM counters alone, as when DCGM needs them."
    ),
    no_stacks_option,
)
live_options = _stack(interval_option, _duration_option, process_options, _signal_options)
local_options = _stack(interval_option, _duration_option, _local_process_options, _signal_options)
part_options = _stack(
    click.option("--start", metavar="TIME", help="From here: 90, 5m or 1:30 into it, or 2026-12-25T14:02."),
    click.option("--end", metavar="TIME", help="Up to here."),
)
display_options = _stack(
    click.option("--skip-idle", is_flag=True, help="Hide the GPUs and RDUs that nobody holds."),
    click.option("--ascii", "ascii_only", is_flag=True, help="Draw with ASCII characters only."),
)


def choose_live(
    interval: float,
    duration: float | None,
    pids: tuple[int, ...],
    user: str | None,
    everyone: bool,
    job: str | None,
    hosts: str | None,
    mpi: bool,
    no_gpm: bool,
    no_stacks: bool = False,
) -> Live:
    if job is not None and hosts is not None:
        raise click.UsageError("Give --job or --hosts, not both.")
    if bool(pids) + bool(user) + everyone > 1:
        raise click.UsageError("Give only one of --pid, --user and --all.")
    settings = Settings(interval, pids, user, everyone, gpm=not no_gpm, mpi=mpi, stacks=not no_stacks)
    if pids and (job is not None or hosts is not None):
        raise click.UsageError("A PID means nothing on other nodes: leave out --pid.")
    return open_live(settings, duration, job, hosts)


def tell(message: str | None) -> None:
    if message:
        click.echo(f"perfmon: {plain(message)}", err=True)


def finish_recording(recorder: "Recorder") -> None:
    """Close the file, and fail if something was lost on the way."""
    with uninterrupted():
        recorder.stop()
    if recorder.problem:
        raise PerfmonError(recorder.problem)


columns_option = click.option(
    "--columns",
    metavar="NAME,...",
    callback=lambda context, parameter, names: names and [name.strip() for name in names.split(",")],
    help="The columns of a CSV log, by nvidia-smi's names; - leaves one out.",
)
