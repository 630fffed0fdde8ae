"""`perfmon cut`: part of a recording, fit to share or to teach from."""

from collections.abc import Sequence
from pathlib import Path

import click

from perfmon.anonymous.records import Anonymised
from perfmon.cli.options import columns_option, part_options, tell
from perfmon.cli.progress import ProgressBar
from perfmon.errors import PerfmonError
from perfmon.feeds.files import open_source
from perfmon.feeds.part import part_of
from perfmon.lessons.catalogue import file_or_lesson
from perfmon.recording.copy import write_recording
from perfmon.units import stopwatch


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", required=True, metavar="OUT", type=click.Path(path_type=Path), help="The new recording."
)
@part_options
@click.option(
    "--anonymise",
    "--anonymize",
    is_flag=True,
    help="Replace users, hosts, jobs, commands, paths, function names and device ids.",
)
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
@columns_option
def cut(
    files: Sequence[Path],
    output: Path,
    start: str | None,
    end: str | None,
    anonymise: bool,
    overwrite: bool,
    columns: Sequence[str] | None,
) -> None:
    """Save part of a recording, to share or to teach from.

    The part gives the same verdicts as the whole. For that it also holds a few minutes from before --start,
    which are neither played nor counted.
    """
    files = [file_or_lesson(file) for file in files]
    _check_output(output, files, overwrite)
    with ProgressBar("Cutting") as bar:
        part = part_of(open_source(files, columns), start, end)
        write_recording(bar.track(Anonymised(part) if anonymise else part), output)
    first, last = part.span()
    tell(f"wrote {stopwatch(last - first)} to {output}{', anonymised' if anonymise else ''}")


def _check_output(output: Path, files: Sequence[Path], overwrite: bool) -> None:
    if not output.exists():
        return
    if not output.is_file():
        raise PerfmonError(f"cannot write {output}: it is not a regular file")
    if any(file.exists() and output.samefile(file) for file in files):
        raise PerfmonError(f"{output} is an input, and would be overwritten: name another file")
    if not overwrite:
        raise PerfmonError(f"cannot write {output}: it already exists (--overwrite replaces it)")
