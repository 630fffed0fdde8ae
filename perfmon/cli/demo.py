"""`perfmon demo`: the bundled lessons."""

import random
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from perfmon.cli import output
from perfmon.cli.replay import play, replay_options
from perfmon.errors import PerfmonError
from perfmon.lessons.captions import captions_beside
from perfmon.recording.reader import Recording

SUFFIX = ".jsonl.gz"


def lessons() -> dict[str, Path]:
    """By name, in the order that their files are numbered."""
    paths = sorted(Path(str(files("perfmon.lessons"))).glob(f"*{SUFFIX}"))
    return {path.name.removesuffix(SUFFIX).partition("-")[2]: path for path in paths}


@click.command()
@click.argument("name", required=False)
@replay_options
def demo(name: str | None, **options: Any) -> None:
    """List the lessons, or play one. No accelerator is needed."""
    known = lessons()
    names = list(known)
    if name is None and options["quiz"]:
        name = random.choice(names)  # its name would give the answer away
    if name is None:
        for number, (each, path) in enumerate(known.items(), 1):
            click.echo(f"{number:3}  {each:16} {captions_beside(path).title}")
        click.echo("\nThe workloads are real and the devices simulated. Play one with: perfmon demo NAME")
        if not output.has_screen():
            return
        name = click.prompt("Which one now?", default="too-few-workers")
    name = str(name).strip().lower()
    if name.isdecimal() and 0 < int(name) <= len(names):
        name = names[int(name) - 1]
    if name not in known:
        raise PerfmonError(f"there is no lesson {name}; choose from {', '.join(names)}")
    play(Recording(known[name]), captions_beside(known[name]), **options)
