"""`perfmon compare`."""

from collections.abc import Sequence
from pathlib import Path

import click

from perfmon.cli.options import columns_option
from perfmon.cli.progress import ProgressBar
from perfmon.cli.report import choose_format, format_option, full_option, output_option, write
from perfmon.lessons.catalogue import file_or_lesson
from perfmon.reports import inputs
from perfmon.reports.comparison import Run, compare_runs
from perfmon.text import plain


def _counts(context: click.Context, parameter: click.Parameter, value: str | None) -> list[int] | None:
    words = (value or "").replace(",", " ").split()
    if value is not None and not (
        words and all(word.isdecimal() and len(word) < 10 and int(word) for word in words)
    ):
        raise click.BadParameter("expected whole numbers above 0, such as 1,2,4")
    return [int(word) for word in words] or None


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--processors", metavar="1,2,4", callback=_counts, help="Each file's count, in the files' order."
)
@click.option("--weak", is_flag=True, help="The work grows with the processors: fit Gustafson's law.")
@format_option
@output_option
@full_option
@columns_option
def compare(
    files: tuple[Path, ...],
    processors: list[int] | None,
    weak: bool,
    form: str | None,
    output: Path | None,
    full: bool,
    columns: Sequence[str] | None = None,
) -> None:
    """Compare two runs, or fit a series over processor counts.

    Each of FILES is one run, in any form that `perfmon report` reads.
    """
    if len(files) < 2:
        raise click.UsageError("give at least two files")
    if processors and len(processors) != len(files):
        raise click.UsageError(f"--processors has {len(processors)} counts for {len(files)} files")
    form = choose_format(form, output, files)
    runs = []
    for number, file in enumerate(files, 1):
        with ProgressBar(f"Reading {number} of {len(files)}") as bar:
            runs.append(Run(plain(str(file)), inputs.evaluate([file_or_lesson(file)], bar.track, columns)))
    write(compare_runs(runs, processors, weak=weak), form, output, full)
