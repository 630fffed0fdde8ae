"""`perfmon record`: samples to a file, with no screen. It diagnoses only for --on-finding."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from perfmon.cli.headless import follow
from perfmon.cli.on_finding import OnFinding, alerting, choose_on_finding, on_finding_options
from perfmon.cli.options import Live, choose_live, finish_recording, live_options, tell
from perfmon.cli.signals import uninterrupted
from perfmon.errors import PerfmonError
from perfmon.recording.recorder import Recorder
from perfmon.samples import Sample, Tick
from perfmon.units import parse_amount, size


def _bytes(ctx: click.Context, param: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    if (count := parse_amount(value, ("b",))) is None:
        raise click.BadParameter(f"{value!r} is not a size such as 500k, 100MB or 2GiB.")
    return int(count)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@live_options
@click.option(
    "--max-size", callback=_bytes, metavar="SIZE", help="Stop when the file reaches this, such as 100MB."
)
@click.option("-f", "--overwrite", "--force", is_flag=True, help="Replace FILE if it exists.")
@click.option(
    "--skip-idle", "--ascii", is_flag=True, hidden=True, expose_value=False
)  # only a screen heeds them
@on_finding_options
def record(
    file: Path,
    max_size: int | None,
    overwrite: bool,
    on_finding: str | None,
    after: float | None,
    **options: Any,
) -> None:
    """Record to FILE with no screen, until stopped."""
    choice = choose_on_finding(on_finding, after)
    live = choose_live(**options)
    recorder = Recorder()
    is_new = not os.path.lexists(file)
    recorder.start(file, overwrite=overwrite, max_bytes=max_size)
    reported: str | None = None

    def take(sample: Sample) -> bool:
        nonlocal reported
        recorder.add(sample)
        if isinstance(sample.reading, Tick) and recorder.problem and not reported:
            reported = recorder.problem
            tell(reported)
        return recorder.capped

    try:
        ending = _follow_and_alert(live, take, choice) if choice else follow(live, take)
    except PerfmonError:
        if is_new and not recorder.has_readings:  # or it would stand in the way of a second try
            file.unlink(missing_ok=True)
        raise
    finally:
        with uninterrupted():
            recorder.stop()
    if recorder.problem and recorder.problem == reported:
        raise SystemExit(1)
    finish_recording(recorder)
    if recorder.capped:
        tell(f"{file} has reached its cap, at {size(recorder.size_bytes)}")
    else:
        tell(ending)


def _follow_and_alert(live: Live, record_sample: Callable[[Sample], bool], choice: OnFinding) -> str | None:
    from perfmon.monitor import Monitor

    monitor = Monitor()
    with alerting(choice) as check:

        def take(sample: Sample) -> bool:
            is_full = record_sample(sample)
            if monitor.add(sample):
                check(monitor)
            return is_full

        return follow(live, take)
