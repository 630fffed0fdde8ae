"""`perfmon doctor`: what each collector found, or why it found nothing."""

import asyncio
import platform
import shutil
import time
from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click

from perfmon.cli.headless import follow
from perfmon.cli.options import Live, tell
from perfmon.collectors.base import Collector, Settings
from perfmon.collectors.doctor.anonymise import Anonymiser
from perfmon.collectors.doctor.bundle import gather, local_names
from perfmon.collectors.doctor.missing_signals import missing_from_drivers, missing_from_kernel
from perfmon.collectors.scheduler import NO_ANSWER_YET, collect
from perfmon.collectors.stacks.dump import describe_py_spy
from perfmon.errors import PerfmonError
from perfmon.feeds.local import local_collectors, node_name
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpus
from perfmon.samples.job import Job, Jobs
from perfmon.text import plain

LEAST_ROUNDS = 3
SHOWN_LINES = 5
NAME_COLUMNS = 14


@click.command()
@click.option(
    "--bundle",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also save each tool's raw output, with names removed, as text to attach to a bug report.",
)
@click.option("--overwrite", is_flag=True, help="Replace the bundle if it exists.")
def doctor(bundle: Path | None, overwrite: bool) -> None:
    """Say what each collector found, or why it found nothing.

    Run it on the node itself. It takes a few seconds, and shows any output of a vendor's tool that
    perfmon did not understand, and which of the diagnosis's signals this machine lacks.
    """
    if bundle and bundle.exists() and not overwrite:
        raise PerfmonError(f"cannot write {bundle}: it already exists (--overwrite replaces it)")
    settings = Settings(mpi=True)
    collectors = local_collectors(settings)
    latest, jobs = _sample(collectors, settings)
    versions = f"Python {platform.python_version()}, Linux {platform.release()}"
    click.echo(f"perfmon {version('perfmon-tui')} on {plain(node_name())}: {versions}\n")
    for collector in collectors:
        _describe(collector, latest.get(collector.name))
    click.echo(f"{'py-spy':{NAME_COLUMNS}} {describe_py_spy()}")
    _describe_signals(latest.values())
    if bundle:
        statuses = [
            f"{c.name}: {latest[c.name].status if c.name in latest else 'silent'}" for c in collectors
        ]
        _write_bundle(bundle, [f"perfmon {version('perfmon-tui')}: {versions}", *statuses], jobs)
        tell(f"saved {bundle}. Names were removed by rule, so read it before you send it.")


def _sample(collectors: list[Collector], settings: Settings) -> tuple[dict[str, Sample], list[Job]]:
    """Each source's last sample once all have answered, and the user's jobs."""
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
    readings = (sample.reading for sample in latest.values())
    return latest, [job for reading in readings if isinstance(reading, Jobs) for job in reading.jobs]


def _write_bundle(path: Path, heading: list[str], jobs: list[Job]) -> None:
    anonymiser = Anonymiser(local_names())
    sections = asyncio.run(gather(jobs, anonymiser))
    try:
        path.write_text("\n\n".join([anonymiser.figures("\n".join(heading)), *sections]) + "\n", "utf-8")
    except OSError as error:
        raise PerfmonError(f"cannot write {path}: {error.strerror}") from error


def _has_answered(sample: Sample | None) -> bool:
    return sample is not None and sample.message != NO_ANSWER_YET


def _is_command(what: str) -> bool:
    """The rest of what collectors note are libraries, folders and files."""
    return " -" in what or shutil.which(what.partition(" ")[0]) is not None


def _describe(collector: Collector, sample: Sample | None) -> None:
    notes = collector.notes
    status, message = (sample.status, sample.message) if sample else ("silent", "it has not answered")
    lines = [f"{status:7} {notes.found if status == 'ok' else message}"]
    untold = [what for what in notes.ran if what not in lines[0]]  # command lines, libraries and folders
    lines += [f"{'':7} {'ran' if _is_command(what) else 'read'}: {what}" for what in untold]
    if notes.not_understood:
        lines.append(f"{'':7} not understood:")
        lines += [f"{'':7} | {line[:200]}" for line in notes.not_understood.splitlines()[:SHOWN_LINES]]
    for number, line in enumerate(lines):
        click.echo(plain(f"{'' if number else collector.name:{NAME_COLUMNS}} {line}".rstrip()))


def _describe_signals(samples: Iterable[Sample]) -> None:
    gpus = [gpu for sample in samples if isinstance(sample.reading, Gpus) for gpu in sample.reading.gpus]
    missing = [*missing_from_kernel(), *missing_from_drivers(gpus)]
    lines = [f"{'lacks':7} {signal.name}: {signal.effect}" for signal in missing]
    for number, line in enumerate(lines or [f"{'ok':7} this machine lacks none that the diagnosis uses"]):
        click.echo(plain(f"{'' if number else 'signals':{NAME_COLUMNS}} {line}"))
