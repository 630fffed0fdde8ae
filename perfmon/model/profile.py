"""Adds stacks up: into the lines that take the most time, and into a tree."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from perfmon.model.code import (
    Doing,
    Line,
    Stack,
    bare_name,
    doing,
    file_name,
    library,
    line_of,
    outline,
)
from perfmon.model.snapshot import Place
from perfmon.model.stacks import Burst, Part
from perfmon.samples.stacks import Frame

Times = Mapping[Stack, float]  # seconds

_NO_NAME = ("<module>", "<lambda>", "<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
MOST_PLACES = 5
LEAST_SHARE = 0.02  # less is a stray sample or two
PROFILE_SECONDS = 120.0  # trainers take turns, so the last burst of one may be this old
PROFILE_BURSTS = 3
WAITS_SHARE = 0.2  # a loop that waits this much for its workers is less telling than they are


def share_doing(times: Times, kind: Doing) -> float:
    total = sum(times.values())
    return sum(seconds for stack, seconds in times.items() if doing(stack) == kind) / total if total else 0.0


def place_of(line: Line, share: float) -> Place:
    frame = line.frame
    return Place(
        function=bare_name(frame),
        file=file_name(frame.path),
        line=frame.line,
        share_percent=round(100 * share),
        calls=line.calls,
        path=frame.path,
    )


def places(times: Times, whole: float | None = None) -> tuple[Place, ...]:
    """One for each function, largest first, with the line and the call at which it is most often found.

    Shares are of `whole`, if `times` is only a part of that.
    """
    total = sum(times.values())
    functions: defaultdict[tuple[str, str], defaultdict[Line, float]] = defaultdict(
        lambda: defaultdict(float)
    )
    for stack, seconds in times.items():
        line = line_of(stack)
        functions[line.frame.path, line.frame.function][line] += seconds
    found = [
        place_of(max(lines, key=lines.__getitem__), sum(lines.values()) / (whole or total))
        for lines in functions.values()
        if sum(lines.values()) > LEAST_SHARE * total
    ]
    return tuple(sorted(found, key=lambda place: -place.share_percent)[:MOST_PLACES])


def name_of(place: Place) -> str:
    """Such as: decode (data.py:41). Python's labels for code with no name, such as <module>, say nothing."""
    location = f"{place.file}:{place.line}"
    return f"the code at {location}" if place.function in _NO_NAME else f"{place.function} ({location})"


def describe(place: Place) -> str:
    """Such as: 78% in decode (data.py:41) → PIL Image.resize"""
    words = f"{place.share_percent}% in {name_of(place)}"
    return f"{words} → {place.calls}" if place.calls else words


@dataclass(frozen=True)
class Branch:
    """A row of a tree. Each follows its caller, and is one deeper."""

    depth: int
    function: str
    location: str  # data.py:41
    library: str | None  # None: the user's own code
    share: float  # with all that it calls


def tree(times: Times) -> list[Branch]:
    total = sum(times.values())
    outlines = [(outline(stack), seconds / total) for stack, seconds in times.items() if seconds > 0]
    return _branches(outlines, 0)


def _branches(stacks: Iterable[tuple[Stack, float]], depth: int) -> list[Branch]:
    functions: defaultdict[tuple[str, str], list[tuple[Stack, float]]] = defaultdict(list)
    for stack, share in stacks:
        if len(stack) > depth:
            functions[stack[depth].path, stack[depth].function].append((stack, share))
    rows = []
    for members in sorted(functions.values(), key=_total, reverse=True):
        if _total(members) < LEAST_SHARE:
            break
        lines: defaultdict[Frame, float] = defaultdict(float)
        for stack, share in members:
            lines[stack[depth]] += share
        frame = max(lines, key=lines.__getitem__)
        location = f"{file_name(frame.path)}:{frame.line}"
        rows.append(Branch(depth, frame.function, location, library(frame), _total(members)))
        rows += _branches(members, depth + 1)
    return rows


def _total(members: list[tuple[Stack, float]]) -> float:
    return sum(share for _, share in members)


@dataclass(frozen=True)
class TrainerProfile:
    pid: int
    rank: int | None
    taken_at: float
    trees: dict[Part, list[Branch]]
    problem: str | None


def recent_profiles(bursts: Iterable[Burst], now: float) -> list[TrainerProfile]:
    """Each trainer's last few bursts, in the order of the ranks."""
    bursts = [burst for burst in bursts if now - burst.end <= PROFILE_SECONDS]
    profiles = []
    for pid in {pid for burst in bursts for pid in burst.trainers}:
        own = [burst for burst in bursts if pid in burst.trainers][-PROFILE_BURSTS:]
        times: dict[Part, defaultdict[Stack, float]] = {part: defaultdict(float) for part in Part}
        for burst in own:
            for seen in burst.samples(pid):
                times[seen.part][seen.stack] += seen.seconds
        parts = [part for part in Part if times[part]]
        if share_doing(times[Part.LOOP], Doing.LOADER_WAIT) >= WAITS_SHARE:
            parts.sort(key=lambda part: part != Part.WORKERS)  # a small screen shows only the first
        trees = {part: tree(times[part]) for part in parts}
        latest = own[-1].trainers[pid]
        profiles.append(TrainerProfile(pid, latest.rank, own[-1].end, trees, latest.problem))
    return sorted(profiles, key=lambda profile: (profile.rank is None, profile.rank, profile.pid))
