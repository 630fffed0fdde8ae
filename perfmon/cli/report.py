"""`perfmon report`."""

import contextlib
import io
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import click

from perfmon.cli.options import columns_option, part_options
from perfmon.cli.output import needs_ascii
from perfmon.cli.progress import ProgressBar
from perfmon.errors import PerfmonError
from perfmon.lessons.catalogue import file_or_lesson
from perfmon.recording.reader import is_recording
from perfmon.recording.source import Source
from perfmon.reports import inputs
from perfmon.reports.document import Document
from perfmon.reports.render.data import render_json, write_csv
from perfmon.reports.render.text import render_text
from perfmon.reports.roofline import Given, add_roofline
from perfmon.samples import Sample
from perfmon.text import to_ascii
from perfmon.units import parse_amount

FORMATS = ("text", "json", "html", "csv")
SUFFIXES = {".json": "json", ".html": "html", ".htm": "html", ".csv": "csv"}


class Amount(click.ParamType):  # type: ignore[type-arg]
    """Such as 2e11, 200G, 200GB/s, 1.5TFLOP/s or 64GiB."""

    name = "amount"
    _UNITS = tuple(unit + per for unit in ("", "b", "byte", "bytes", "flop", "flops") for per in ("", "/s"))

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if (amount := parse_amount(str(value), self._UNITS)) is None:
            self.fail(f"{value!r} is not an amount above 0, such as 2e11 or 200G", param, ctx)
        return amount


format_option = click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="The default is text, or what the output's suffix names.",
)
output_option = click.option(
    "-o", "--output", metavar="FILE", type=click.Path(path_type=Path), help="Write here, not to stdout."
)
full_option = click.option("--full", is_flag=True, help="Print every row and plot, not just one screen.")


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@format_option
@output_option
@full_option
@part_options
@columns_option
@click.option("--flop", type=Amount(), help="The run's floating-point operations, such as 4.2T.")
@click.option("--bytes", "moved", type=Amount(), help="The bytes that the run moved to and from memory.")
@click.option("--peak-flops", type=Amount(), help="The compute roof in FLOP/s, such as 1.5T.")
@click.option("--peak-bandwidth", type=Amount(), help="The memory roof in bytes/s, such as 200G.")
def report(
    files: tuple[Path, ...],
    form: str | None,
    output: Path | None,
    full: bool,
    flop: float | None,
    moved: float | None,
    peak_flops: float | None,
    peak_bandwidth: float | None,
    columns: Sequence[str] | None = None,
    start: str | None = None,
    end: str | None = None,
) -> None:
    """Say what limited a run, and what to try first.

    FILES is a recording (or one for each node or task), a GPU or tile log, an IPM log or banner,
    SambaTune's section report or output folder, or the output of eacct or time -p. It may also be
    the name of a lesson.
    """
    files = tuple(map(file_or_lesson, files))
    form = choose_format(form, output, files)
    if form == "csv":
        to_screen = output is None and sys.stdout.isatty()  # a bar would mingle with the rows
        read = inputs.all_samples if to_screen else with_progress
        rows = inputs.rows(files, read, columns, start=start, end=end)
        with opened(output) as stream:
            write_csv(rows, stream)
        return
    with ProgressBar() as bar:
        document = inputs.evaluate(files, bar.track, columns, start=start, end=end)
    add_roofline(document, Given(flop, moved, peak_flops, peak_bandwidth))
    write(document, form, output, full)


def choose_format(form: str | None, output: Path | None, files: tuple[Path, ...]) -> str:
    with contextlib.suppress(OSError):
        if output and output.is_file() and any(output.samefile(file) for file in files):
            raise click.UsageError(f"{output} is an input, and would be overwritten")
    if output and is_recording(output):
        raise click.UsageError(f"{output} is a recording, and would be overwritten: name another file")
    return form or SUFFIXES.get(output.suffix.lower() if output else "", "text")


def with_progress(source: Source) -> Iterator[Sample]:
    with ProgressBar() as bar:
        yield from bar.track(source)


def write(document: Document, form: str, output: Path | None, full: bool) -> None:
    if form == "html":
        from perfmon.reports.render.html import render_html  # jinja2 is slow to import

        text = render_html(document)
    elif form == "csv":
        write_csv(document.rows, table := io.StringIO())
        text = table.getvalue()
    elif form == "json":
        text = render_json(document)
    else:
        text = render_text(document, full=full)
        if output is None and needs_ascii():
            text = to_ascii(text)
    with opened(output) as stream:
        stream.write(text)


@contextlib.contextmanager
def opened(output: Path | None) -> Iterator[TextIO]:
    try:
        with click.open_file(str(output or "-"), "w", encoding="utf-8", errors="replace") as stream:
            yield stream  # type: ignore[misc]
            stream.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PerfmonError(f"cannot write {output or 'the report'}: {error.strerror}") from error
