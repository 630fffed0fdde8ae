"""The `perfmon` command. Subcommands load only when called, so each starts with the least it needs."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from perfmon.cli.log import log, log_option
from perfmon.cli.on_finding import choose_on_finding, on_finding_options
from perfmon.cli.options import choose_live, display_options, live_options
from perfmon.errors import TOO_LARGE, PerfmonError
from perfmon.text import plain

# Each is the click command of that name in the module of that name, beside this one.
SUBCOMMANDS = (
    "record",
    "replay",
    "cut",
    "demo",
    "run",
    "report",
    "compare",
    "stacks",
    "jobs",
    "export",
    "topo",
    "doctor",
)
HIDDEN_SUBCOMMANDS = ("agent",)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS + HIDDEN_SUBCOMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"perfmon.cli.{cmd_name}"), cmd_name)
        if cmd_name not in HIDDEN_SUBCOMMANDS and all(param.name != "log" for param in command.params):
            log_option(command)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # whoever read our output has had enough; click would call that a failure
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Python's flush at exit
            ctx.exit(0)


@click.group(
    cls=LazyGroup, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option("--once", is_flag=True, help="Print one snapshot, as soon as there is a verdict.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON snapshot per interval.")
@live_options
@display_options
@click.option("--record", type=click.Path(path_type=Path), metavar="FILE", help="Also record to this file.")
@click.option("--overwrite", is_flag=True, help="Let --record replace a file.")
@on_finding_options
@log_option
@click.version_option(package_name="perfmon-tui", prog_name="perfmon")
@click.pass_context
def perfmon(
    ctx: click.Context,
    /,
    once: bool,
    as_json: bool,
    skip_idle: bool,
    ascii_only: bool,
    record: Path | None,
    overwrite: bool,
    on_finding: str | None,
    after: float | None,
    **options: Any,
) -> None:
    """Show whether this node's accelerators are waiting, why, and what to change."""
    if ctx.invoked_subcommand:
        given = [
            p
            for p in ctx.command.params
            if ctx.get_parameter_source(p.name or "") is ParameterSource.COMMANDLINE
        ]
        if given:
            raise click.UsageError(
                f"Options go after the command: perfmon {ctx.invoked_subcommand} {given[0].opts[-1]} ..."
            )
        return
    from perfmon.cli.watch import watch

    watch(
        choose_live(**options),
        once=once,
        as_json=as_json,
        record=record,
        overwrite=overwrite,
        skip_idle=skip_idle,
        ascii_only=ascii_only,
        on_finding=choose_on_finding(on_finding, after),
    )


def main() -> None:
    # asyncio loads OpenSSL if it can. We open no connection, and it would be a sixth of our memory.
    sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
    try:
        perfmon(prog_name="perfmon")
    except (PerfmonError, OSError) as error:  # the second, such as a full disk under standard output
        _fail(str(error))
    except OverflowError:
        _fail(TOO_LARGE)
    except Exception:
        log.exception("perfmon has crashed")
        raise


def _fail(message: str) -> NoReturn:
    log.exception("%s", message)
    sys.exit(f"perfmon: {plain(message)}")
