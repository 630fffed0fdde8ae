"""Timed captions: a small text file beside a recording."""

import re
from dataclasses import dataclass
from pathlib import Path

from perfmon.errors import PerfmonError
from perfmon.moments import parse_offset

MAX_BYTES = 256 << 10
_TIMED = re.compile(
    r"[\"\[]?(?P<time>\d(?:[\d:.hs]|min|m)*)[\"\]]?(?:$|:(?!\w?\d)|[\s,;|–-])[\s,;:|–-]*(?P<words>.*)",
    re.IGNORECASE,
)
# A first word such as 1:3O, O:10, -0:05, 1'30 or 10sec was meant for a time.
_MISTYPED_TIME = re.compile(r"[\"\[]?(-?\w{0,2}[:']\w?\d|\d+[:.']|\d+(sec|min|hour|hr))", re.IGNORECASE)
_OVER_59 = re.compile(r":[6-9]\d")
_HEADINGS = ("title", "simulated")


@dataclass(frozen=True)
class Captions:
    title: str = ""
    simulated: str = ""  # what in the recording is not real
    timed: tuple[tuple[float, str], ...] = ()
    mistakes: tuple[str, ...] = ()  # each names its line

    def at(self, offset: float) -> str | None:
        return next((text for start, text in reversed(self.timed) if start <= offset), None)


@dataclass
class _Caption:
    line_number: int
    start: float
    words: str


class _Reader:
    def __init__(self) -> None:
        self.headings: dict[str, str] = {}
        self.captions: list[_Caption] = []
        self.mistakes: list[tuple[int, str]] = []

    def read(self, number: int, raw: str) -> None:
        line = " ".join(raw.split()).strip(" ;").lstrip(",")
        if not line or line.startswith("#"):
            return
        key, colon, value = line.partition(":")
        is_indented = raw.startswith(("  ", "\t"))
        if colon and key.lower() in _HEADINGS:
            self.headings[key.lower()] = value.strip()
        elif is_indented or not self._read_timed(number, line):
            self._continue(line)

    def _read_timed(self, number: int, line: str) -> bool:
        """False if it does not begin with a time, nor with something that was meant for one."""
        match = _TIMED.fullmatch(line)
        if match and not _OVER_59.search(match["time"]):
            start = parse_offset(match["time"].rstrip(":"))
            if start is not None:
                self.captions.append(_Caption(number, start, match["words"].strip('"')))
                return True
        if not _MISTYPED_TIME.match(line):
            return False
        self.mistakes.append((number, f"{line.split()[0][:20]!r} is not a time such as 0:10, 90 or 5m"))
        return True

    def _continue(self, line: str) -> None:
        if self.captions:
            self.captions[-1].words = f"{self.captions[-1].words} {line}".lstrip()
        else:
            self.headings.setdefault("title", line)

    def finish(self) -> Captions:
        first_lines: dict[float, int] = {}
        for caption in self.captions:
            first_line = first_lines.setdefault(caption.start, caption.line_number)
            if not caption.words:
                self.mistakes.append((caption.line_number, "there is a time with no caption after it"))
            elif first_line != caption.line_number:
                self.mistakes.append((caption.line_number, f"it has the same time as line {first_line}"))
        in_order = sorted(self.captions, key=lambda caption: caption.start)
        return Captions(
            self.headings.get("title", ""),
            self.headings.get("simulated", ""),
            tuple((caption.start, caption.words) for caption in in_order),
            tuple(f"line {number}: {what}" for number, what in sorted(self.mistakes)),
        )


def parse_captions(text: str) -> Captions:
    """Lines of "TIME text". Other lines continue the caption above or, before the first, are the title."""
    reader = _Reader()
    for number, line in enumerate(text.splitlines(), 1):
        reader.read(number, line)
    return reader.finish()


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
            if captions.mistakes:
                raise PerfmonError(f"{path}, {captions.mistakes[0]}")
            if not captions.timed:
                raise PerfmonError(f"{path} has no line of the form '0:10 what to look at'")
            return captions
    return Captions()
