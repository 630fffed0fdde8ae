"""The `perfmon` command. Subcommands load only when called, so each starts with the least it needs."""

import importlib
import os
import sys

import click

from perfmon.errors import PerfmonError
from perfmon.text import plain

# Each is the click command of that name in the module of that name, beside this one.
SUBCOMMANDS = ("record", "replay", "demo", "run", "report", "compare", "topo", "doctor")


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"perfmon.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
def perfmon() -> None:
    """Show whether this node's accelerators are waiting, why, and what to change."""


def main() -> None:
    try:
        perfmon(prog_name="perfmon")
    except PerfmonError as error:
        sys.exit(f"perfmon: {plain(str(error))}")
    except BrokenPipeError:
        os._exit(0)  # whoever read our output has had enough
