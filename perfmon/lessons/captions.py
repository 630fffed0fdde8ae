"""Timed captions: a small text file beside a recording."""

import re
from dataclasses import dataclass
from pathlib import Path

from perfmon.errors import PerfmonError
from perfmon.moments import parse_offset

MAX_BYTES = 256 << 10
_TIMED = re.compile(r"[\"\[]?(\d[\d:.hms]*)[\"\]]?[\s,;:|–-]+(.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Captions:
    title: str = ""
    simulated: str = ""  # what in the recording is not real
    timed: tuple[tuple[float, str], ...] = ()

    def at(self, offset: float) -> str | None:
        return next((text for start, text in reversed(self.timed) if start <= offset), None)


def parse_captions(text: str) -> Captions:
    """Lines of "TIME text". Other lines continue the caption above or, before the first, are the title."""
    title, simulated = "", ""
    timed: list[tuple[float, str]] = []
    for raw in text.splitlines():
        line = raw.strip(" \t;").lstrip(",")
        match = _TIMED.fullmatch(line) if not raw.startswith(("  ", "\t")) else None
        offset = parse_offset(match[1].rstrip(":")) if match else None
        key, _, value = line.partition(":")
        if not line or line.startswith("#"):
            continue
        if match and offset is not None:
            timed.append((offset, match[2].strip('"')))
        elif key.lower() == "simulated":
            simulated = value.strip()
        elif timed:
            timed[-1] = (timed[-1][0], f"{timed[-1][1]} {line}")
        else:
            title = value.strip() if key.lower() == "title" else title or line
    return Captions(title, simulated, tuple(sorted(timed, key=lambda caption: caption[0])))


def captions_beside(recording: Path) -> Captions:
    """run.jsonl.gz has its captions in run.captions, or in run.jsonl.gz.captions."""
    for name in (recording.name, recording.name.removesuffix(".gz").removesuffix(".jsonl"), recording.stem):
        path = recording.with_name(f"{name}.captions")
        if path.is_file():
            if path.stat().st_size > MAX_BYTES:
                raise PerfmonError(f"{path} is larger than the {MAX_BYTES >> 10} KiB that captions may take")
            try:
                captions = parse_captions(path.read_text(encoding="utf-8-sig"))
            except UnicodeDecodeError as error:
                raise PerfmonError(f"{path} is not UTF-8 text") from error
            if not captions.timed:
                raise PerfmonError(f"{path} has no line of the form '0:10 what to look at'")
            return captions
    return Captions()
