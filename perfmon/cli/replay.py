"""`perfmon replay`: the dashboard, or its snapshots, on a file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from perfmon.api.replays import fold
from perfmon.cli import output
from perfmon.cli.options import Finite, columns_option, display_options, tell
from perfmon.cli.progress import ProgressBar
from perfmon.feeds.files import open_source
from perfmon.lessons.captions import Captions, captions_beside
from perfmon.lessons.score import Score
from perfmon.model.views import without_idle
from perfmon.moments import find_moment
from perfmon.monitor import Monitor
from perfmon.recording.source import Source


def replay_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        display_options,
        click.option("--quiz", is_flag=True, help="Hide the verdict until you have picked a cause."),
        click.option("--loop", is_flag=True, help="Start again at the end."),
        click.option("--json", "as_json", is_flag=True, help="Print every snapshot, unpaced."),
        click.option(
            "--start", metavar="TIME", help="From here: 90, 5m or 1:30 into it, or 2026-12-25T14:02."
        ),
        click.option("--speed", type=Finite(0.25, 64), default=1.0, metavar="X", help="Times the real pace."),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@replay_options
@columns_option
def replay(files: Sequence[Path], columns: Sequence[str] | None = None, **options: Any) -> None:
    """Play recordings, or a vendor tool's saved output."""
    with ProgressBar():
        source = open_source(files, columns, lazily=not options["start"])
    play(source, captions_beside(files[0]), **options)


def play(
    source: Source,
    captions: Captions,
    *,
    speed: float,
    start: str | None,
    as_json: bool,
    loop: bool,
    quiz: bool,
    skip_idle: bool,
    ascii_only: bool,
    score: Score | None = None,
) -> None:
    try:
        position = find_moment(start, *source.span()) if start else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--start") from error
    if as_json or not output.has_screen():
        if quiz and not as_json:
            raise click.UsageError("--quiz needs a terminal.")
        _print(source, position, as_json, skip_idle, ascii_only)
        return
    from perfmon.feeds.playback import Playback
    from perfmon.ui.frame import Choices
    from perfmon.ui.session import Session
    from perfmon.ui.start import run_dashboard

    playback = Playback(source, speed=speed, start=position)
    playback.looping = loop
    choices = Choices(skip_idle=skip_idle, ascii_only=ascii_only or output.needs_ascii())
    run_dashboard(Session(playback, choices, captions=captions, quizzing=quiz, score=score or Score()))


def _print(source: Source, start: float | None, as_json: bool, skip_idle: bool, ascii_only: bool) -> None:
    """Every snapshot as JSON, or one as text: that at `start`, or else the last."""
    monitor = Monitor()
    for _ in fold(source, monitor, start, tell):
        if as_json:
            output.print_json(without_idle(monitor.snapshot(), skip_idle))
        elif start:
            break
    if not as_json:
        output.print_text(without_idle(monitor.snapshot(), skip_idle), ascii_only=ascii_only)
