"""`perfmon demo`: the bundled lessons, and the quiz on them."""

import random
from pathlib import Path
from typing import Any

import click

from perfmon.cli import output
from perfmon.cli.replay import play, replay_options
from perfmon.errors import PerfmonError
from perfmon.lessons.captions import captions_beside
from perfmon.lessons.catalogue import find_lesson, lessons, name_of
from perfmon.lessons.score import Mark, Score
from perfmon.recording.reader import Recording

FIRST_LESSON = "too-few-workers"
QUESTIONS = 5
QUESTION_SECONDS = 6  # a question starts this long before its lesson ends, when there is most to see


@click.command()
@click.argument("name", required=False)
@replay_options
@click.option(
    "--questions",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Take a quiz of this many lessons (default {QUESTIONS}).",
)
def demo(name: str | None, questions: int | None = None, **options: Any) -> None:
    """List the lessons, or play one by its name or number. No accelerator is needed."""
    named = None if name is None else _lesson(name)
    if options["quiz"] or questions:
        _quiz(named, questions or QUESTIONS, options | {"quiz": True})
    elif path := named or _choose_from_menu():
        play(Recording(path), captions_beside(path), **options)


def _lesson(typed: str) -> Path:
    if path := find_lesson(typed):
        return path
    raise PerfmonError(f"there is no lesson {typed.strip()}; choose from {', '.join(lessons())}")


def _choose_from_menu() -> Path | None:
    for number, (name, lesson) in enumerate(lessons().items(), 1):
        click.echo(f"{number:3}  {name:16} {captions_beside(lesson).title}")
    click.echo("\nThe workloads are real and the devices simulated. Play one: perfmon demo NAME")
    click.echo(f"Begin with healthy and {FIRST_LESSON}. Test yourself: perfmon demo --quiz")
    while output.has_screen():
        typed = click.prompt("Which one now? A name, a number, or q to quit", default=FIRST_LESSON)
        if typed.strip().lower() in ("q", "quit", "exit"):
            break
        if path := find_lesson(typed):
            return path
        click.echo(f"There is no lesson {typed.strip()!r}.")
    return None


def _quiz(first: Path | None, questions: int, options: dict[str, Any]) -> None:
    """The lessons are drawn by chance, as a name would give the answer away."""
    others = [path for path in lessons().values() if path != first]
    random.shuffle(others)
    paths = ([first, *others] if first else others)[:questions]
    score = Score(len(paths))
    for path in paths:
        recording = Recording(path)
        began, ended = recording.span()
        start = options["start"] if path == paths[0] else None  # a later lesson may be shorter
        if start is None and path != first:
            start = f"{ended - began - QUESTION_SECONDS:.0f}"
        score.wants_next = False
        options = options | {"start": start}
        play(recording, captions_beside(path), **options, score=score)
        if not score.wants_next:
            break
    if score.marks:
        click.echo(f"You scored {score.in_words()}.")
    for path, mark in zip(paths, score.marks, strict=False):
        if mark is not Mark.RIGHT:
            click.echo(f"Look again at: perfmon demo {name_of(path)}")
