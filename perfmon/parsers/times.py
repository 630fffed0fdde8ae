"""What `time -p` prints, wherever it stands in a job's output. Also the shell's `time` and `time -v`."""

import re
from dataclasses import dataclass

from perfmon.errors import PerfmonError

_FIGURE = r"\d{1,12}(?:[.,]\d{1,12})?"
_POSIX = re.compile(rf"(real|user|sys)\s+(?:(\d{{1,9}})m\s?)?({_FIGURE})\s?s?", re.I)
_VERBOSE = re.compile(rf"(elapsed|user|system|maximum) [a-z():\s]+: ((?:\d{{1,9}}:){{0,2}})({_FIGURE})", re.I)
_NAMES = {"elapsed": "real", "system": "sys"}


@dataclass(frozen=True)
class Times:
    real: float
    user: float
    sys: float
    largest_resident_bytes: int | None = None


def parse_times(text: str) -> Times | None:
    """None if there is no real time in `text`."""
    found: dict[str, list[float]] = {}
    for line in text.splitlines():
        line = line.strip()
        if match := len(line) < 100 and (_POSIX.fullmatch(line) or _VERBOSE.fullmatch(line)):
            name, larger, figure = match[1].lower(), match[2] or "", match[3]
            minutes = sum(int(part) * 60**i for i, part in enumerate(reversed(re.findall(r"\d+", larger))))
            found.setdefault(_NAMES.get(name, name), []).append(
                minutes * 60 + float(figure.replace(",", "."))
            )
    if "real" not in found:
        return None
    if len(found["real"]) > 1:
        raise PerfmonError(f"holds the times of {len(found['real'])} runs; expected one run in each file")
    if "user" not in found or "sys" not in found:
        raise PerfmonError("cut short: expected the lines real, user and sys, as `time -p` prints them")
    resident = int(found["maximum"][-1] * 1024) if "maximum" in found else None
    return Times(found["real"][0], found["user"][-1], found["sys"][-1], resident)
