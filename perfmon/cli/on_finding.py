"""`--on-finding` and `--after`. Nothing of the diagnosis is imported unless they are given."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, TypeVar

import click

from perfmon.cli.options import Finite, tell
from perfmon.cli.signals import uninterrupted

if TYPE_CHECKING:
    from perfmon.monitor import Monitor

F = TypeVar("F", bound=Callable[..., Any])
AFTER_SECONDS = 60.0


@dataclass(frozen=True)
class OnFinding:
    command: str
    after: float


def on_finding_options(command: F) -> F:
    """They reach the command as `on_finding` and `after`, for `choose_on_finding`."""
    after = click.option(
        "--after",
        type=Finite(0),
        metavar="SECONDS",
        help=f"How long a finding must last for --on-finding (default {AFTER_SECONDS:g}).",
    )
    on_finding = click.option(
        "--on-finding",
        metavar="COMMAND",
        help="Run this once for each finding that lasts, with the finding as JSON on its standard input.",
    )
    return on_finding(after(command))


def choose_on_finding(command: str | None, after: float | None) -> OnFinding | None:
    if command is None:
        if after is not None:
            raise click.UsageError("--after needs --on-finding.")
        return None
    if not command.strip():
        raise click.UsageError("--on-finding needs a command.")
    return OnFinding(command, AFTER_SECONDS if after is None else after)


@contextlib.contextmanager
def alerting(
    choice: OnFinding | None,
    *,
    complain: Callable[[str], None] = tell,
    stdout: int | IO[str] | None = None,
    stderr: int | IO[str] | None = None,
) -> Iterator[Callable[["Monitor"], None]]:
    """Gives what to call after each of a monitor's ticks."""
    if not choice:
        yield lambda monitor: None
        return
    from perfmon.causes import Cause
    from perfmon.unattended.commands import CommandRunner
    from perfmon.unattended.on_finding import Alert, Alerts

    # A hang has a queue of its own, or it could be skipped behind the stalls of thousands of ranks.
    for_hangs = CommandRunner(choice.command, complain, stdout=stdout, stderr=stderr)
    for_others = CommandRunner(choice.command, complain, stdout=stdout, stderr=stderr)

    def send(alert: Alert) -> None:
        runner = for_hangs if alert.finding.cause == Cause.HANG else for_others
        runner.submit(alert.as_line())

    try:
        yield Alerts(choice.after, send).check
    finally:
        with uninterrupted():
            for_hangs.close()
            for_others.close()
