"""What `time -p` prints, wherever it stands in a job's output. Also the shell's `time`, and GNU's forms."""

import re
from dataclasses import dataclass

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import make_line, split_label

LONGEST_LINE = 200

_FIGURE = r"\d{1,12}(?:[.,]\d{1,12})?"
_POSIX = re.compile(rf"(real|user|sys)\s+(?:(\d{{1,9}})m\s?)?({_FIGURE})\s?s?", re.I)
_VERBOSE = re.compile(rf"(elapsed|user|system|maximum) [a-z():\s]+: ((?:\d{{1,9}}:){{0,2}})({_FIGURE})", re.I)
# GNU's default: 70.00user 6.00system 1:20.00elapsed 95%CPU (0avgtext+0avgdata 31457280maxresident)k
_BRIEF = re.compile(rf"(?<!\S)((?:\d{{1,9}}:){{0,2}})({_FIGURE})(user|system|elapsed|maxresident)\b", re.I)
_SIGNAL = re.compile(r"command terminated by signal (\d{1,3})", re.I)
_STATUS = re.compile(r"(?:command exited with non-zero status|exit status:) (\d{1,3})", re.I)
_NAMES = {"elapsed": "real", "system": "sys", "maxresident": "maximum"}


@dataclass(frozen=True)
class Times:
    real: float
    user: float
    sys: float
    largest_resident_bytes: int | None = None
    exit_status: int | None = None  # of a command that is known to have failed; a signal is negative


def parse_times(text: str) -> Times | None:
    """None if there is no real time in `text`. Labelled tasks are one run, and ran side by side."""
    if not re.search("real|elapsed", text, re.I):
        return None
    tasks: dict[str | None, dict[str, list[float]]] = {}
    for number, raw in enumerate(text.splitlines(), 1):
        line = make_line(number, raw)
        label, rest = split_label(line)
        for name, figure in _figures(rest.text.strip()):
            tasks.setdefault(label, {}).setdefault(name, []).append(figure)
    timed = {label: found for label, found in tasks.items() if "real" in found}
    runs = max((len(found["real"]) for found in timed.values()), default=0)
    if None in timed and len(timed) > 1:
        runs += 1
    if runs > 1:
        raise PerfmonError(f"holds the times of {runs} runs; expected one run in each file")
    return _together([_times(found) for found in timed.values()]) if timed else None


def _figures(line: str) -> list[tuple[str, float]]:
    if len(line) > LONGEST_LINE:
        return []
    if match := _POSIX.fullmatch(line) or _VERBOSE.fullmatch(line):
        return [_figure(match[1], match[2] or "", match[3])]
    if match := _SIGNAL.fullmatch(line):
        return [("status", -int(match[1]))]
    if match := _STATUS.fullmatch(line):
        return [("status", int(match[1]))]
    brief = _BRIEF.findall(line) if "%cpu" in line.lower() else []
    return [_figure(name, larger, figure) for larger, figure, name in brief]


def _figure(name: str, larger: str, figure: str) -> tuple[str, float]:
    """`larger` holds the hours and minutes."""
    minutes = sum(int(part) * 60**place for place, part in enumerate(reversed(re.findall(r"\d+", larger))))
    return _NAMES.get(name.lower(), name.lower()), minutes * 60 + float(figure.replace(",", "."))


def _times(found: dict[str, list[float]]) -> Times:
    if "user" not in found or "sys" not in found:
        raise PerfmonError("cut short: expected the lines real, user and sys, as `time -p` prints them")
    resident = int(found["maximum"][-1] * 1024) if "maximum" in found else None
    # After a signal, `time -v` also says "Exit status: 0".
    status = next((int(status) for status in found.get("status", ()) if status), None)
    return Times(found["real"][0], found["user"][-1], found["sys"][-1], resident, status)


def _together(tasks: list[Times]) -> Times:
    residents = [task.largest_resident_bytes for task in tasks if task.largest_resident_bytes is not None]
    return Times(
        max(task.real for task in tasks),
        sum(task.user for task in tasks),
        sum(task.sys for task in tasks),
        max(residents, default=None),
        next((task.exit_status for task in tasks if task.exit_status), None),
    )
