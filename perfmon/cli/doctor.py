"""`perfmon doctor`: what each collector found, or why it found nothing."""

import platform
import time
from functools import partial
from importlib.metadata import version

import click

from perfmon.cli.headless import follow
from perfmon.cli.options import Live
from perfmon.collectors.base import Collector, Settings
from perfmon.collectors.scheduler import NO_ANSWER_YET, collect
from perfmon.collectors.stacks.dump import describe_py_spy
from perfmon.feeds.local import local_collectors, node_name
from perfmon.samples import Sample, Tick
from perfmon.text import plain

LEAST_ROUNDS = 3
SHOWN_LINES = 5


@click.command()
def doctor() -> None:
    """Say what each collector found, or why it found nothing.

    Run it on the node itself. It takes a few seconds, and shows any output of a vendor's tool that
    perfmon did not understand.
    """
    settings = Settings(mpi=True)
    collectors = local_collectors(settings)
    deadline = time.monotonic() + min(20.0, max(collector.deadline for collector in collectors) + 2)
    latest: dict[str, Sample] = {}
    rounds = 0

    def take(sample: Sample) -> bool:
        nonlocal rounds
        latest[sample.source] = sample
        rounds += isinstance(sample.reading, Tick)
        answered = rounds >= LEAST_ROUNDS and all(_has_answered(latest.get(c.name)) for c in collectors)
        return answered or time.monotonic() > deadline

    follow(Live(settings, partial(collect, collectors, settings, node_name()), False, None), take)
    click.echo(
        f"perfmon {version('perfmon-tui')} on {plain(node_name())}: "
        f"Python {platform.python_version()}, Linux {platform.release()}\n"
    )
    for collector in collectors:
        _describe(collector, latest.get(collector.name))
    click.echo(f"{'py-spy':12} {describe_py_spy()}")


def _has_answered(sample: Sample | None) -> bool:
    return sample is not None and sample.message != NO_ANSWER_YET


def _describe(collector: Collector, sample: Sample | None) -> None:
    notes = collector.notes
    status, message = (sample.status, sample.message) if sample else ("silent", "it has not answered")
    lines = [f"{status:7} {notes.found if status == 'ok' else message}"]
    untold = [what for what in notes.ran if what not in lines[0]]  # command lines, libraries and folders
    lines += [f"{'':7} {'ran' if ' -' in what else 'read'}: {what}" for what in untold]
    if notes.not_understood:
        lines.append(f"{'':7} not understood:")
        lines += [f"{'':7} | {line[:200]}" for line in notes.not_understood.splitlines()[:SHOWN_LINES]]
    for number, line in enumerate(lines):
        click.echo(plain(f"{'' if number else collector.name:12} {line}".rstrip()))
