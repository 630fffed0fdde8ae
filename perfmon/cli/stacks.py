"""`perfmon stacks`."""

import sys
from typing import Any

import click
import msgspec

from perfmon.cli.headless import follow
from perfmon.cli.options import choose_live, process_options, tell
from perfmon.cli.output import needs_ascii
from perfmon.errors import PerfmonError
from perfmon.feeds.live import Live
from perfmon.model.code import Stack, library
from perfmon.model.node import NodeState
from perfmon.model.rank_stacks import StackGroup, describe_groups, merge, summarise
from perfmon.model.snapshot import JSON_VERSION
from perfmon.monitor import Monitor
from perfmon.samples import CONNECTING, Sample
from perfmon.text import plain, to_ascii

INTERVAL_SECONDS = 0.5
DRIVER_SECONDS = 6.0  # for the devices to say who holds them; after that, the processes alone must do
PATIENCE_SECONDS = 40.0  # for a node that does not answer


@click.command()
@process_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every frame.")
@click.option("--full", is_flag=True, help="Print every frame of the libraries too.")
def stacks(as_json: bool, full: bool, **options: Any) -> None:
    """Show where a job's ranks stand, the odd one first.

    Ranks with the same Python stack are merged. The job is not paused.
    """
    live = choose_live(INTERVAL_SECONDS, None, mpi=False, no_gpm=True, **options)
    nodes = _read(live)
    silent = {n.name: n.link_trouble or "it gave no answer" for n in nodes if n.stacks.dumped_at is None}
    groups = merge({node.name: node.our_stands() for node in nodes})
    for name, why in silent.items():
        tell(f"{name} is left out: {why}")
    if not groups:
        raise PerfmonError("found no trainer and no rank to read: name a process with --pid")
    if groups[0].stand.problem:
        raise PerfmonError(f"no stack could be read: {groups[0].stand.problem}")
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(_as_data(groups, list(silent))) + b"\n")
        return
    lines = [summarise(groups), "", *(line.text for line in describe_groups(groups, full=full))]
    text = "\n".join(map(plain, lines))
    click.echo(to_ascii(text) if needs_ascii() else text)


def _read(live: Live) -> list[NodeState]:
    monitor = Monitor()
    began: float | None = None

    def take(sample: Sample) -> bool:
        nonlocal began
        began = began or sample.time
        if not monitor.add(sample):
            return False
        waited = sample.time - began
        awaited = [node for node in monitor.nodes if node.link_trouble in (None, CONNECTING)]
        if waited > DRIVER_SECONDS or not any(node.silent_sources() for node in awaited):
            live.settings.dump_stacks = True
        return waited > PATIENCE_SECONDS or all(node.stacks.dumped_at is not None for node in awaited)

    tell(follow(live, take))
    return monitor.nodes


def _as_data(groups: list[StackGroup], silent_nodes: list[str]) -> dict[str, object]:
    return {
        "version": JSON_VERSION,
        "summary": summarise(groups),
        "groups": [
            {
                "summary": group.summary,
                "processes": group.members,
                "frames": _frames(group.stand.stack),
                "worker_pid": group.stand.worker_pid,
                "worker_frames": _frames(group.stand.worker_stack),
                "problem": group.stand.problem,
            }
            for group in groups
        ],
        "silent_nodes": silent_nodes,
    }


def _frames(stack: Stack) -> list[dict[str, object]]:
    """Innermost first."""
    return [
        {"function": frame.function, "path": frame.path, "line": frame.line, "library": library(frame)}
        for frame in reversed(stack)
    ]
