"""Finds the lessons that come with perfmon."""

import os
from importlib.resources import files
from pathlib import Path

SUFFIX = ".jsonl.gz"


def lessons() -> dict[str, Path]:
    """By name, in the order that their files are numbered."""
    paths = sorted(Path(str(files("perfmon.lessons"))).glob(f"*{SUFFIX}"))
    return {name_of(path): path for path in paths}


def name_of(lesson: Path) -> str:
    return lesson.name.removesuffix(SUFFIX).partition("-")[2]


def find_lesson(typed: str) -> Path | None:
    """By its name or its number."""
    known = lessons()
    numbered = {str(number): path for number, path in enumerate(known.values(), 1)}
    name = typed.strip().lower()
    return known.get(name) or numbered.get(name.lstrip("0"))


def file_or_lesson(path: Path) -> Path:
    """A file of that name comes first."""
    return path if os.path.lexists(path) else lessons().get(str(path).lower(), path)
