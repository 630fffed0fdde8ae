"""`perfmon record`: samples to a file, with no screen and no diagnosis."""

import os
from pathlib import Path
from typing import Any

import click

from perfmon.cli.headless import follow
from perfmon.cli.options import choose_live, finish_recording, live_options, tell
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
def record(file: Path, max_size: int | None, overwrite: bool, **options: Any) -> None:
    """Record to FILE with no screen, until stopped."""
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
        ending = follow(live, take)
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
