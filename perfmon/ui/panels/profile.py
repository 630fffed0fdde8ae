"""Pages made from stacks: where each trainer's time goes, and where each rank stands."""

from collections.abc import Sequence

from perfmon.model.profile import Branch, TrainerProfile
from perfmon.model.rank_stacks import StackGroup, describe_groups, summarise
from perfmon.model.stacks import Part
from perfmon.ui.charts import bar
from perfmon.ui.lines import Line, wrap
from perfmon.ui.listing import Listing, plain_rows
from perfmon.units import duration, share

_PARTS = {
    Part.LOOP: "the training loop",
    Part.THREADS: "its other threads, while they work",
    Part.WORKERS: "its loader workers",
}
RECENT_SECONDS = 6.0  # anything older says its age


def _age(seconds: float) -> str:
    return f"{duration(round(seconds))} ago" if seconds > RECENT_SECONDS else ""


def _branch_line(branch: Branch, width: int) -> Line:
    is_own = branch.library is None
    place = branch.location if is_own else f"{branch.library} · {branch.location}"
    return [
        (f"{share(branch.share):>5} ", "bold" if is_own else "dim"),
        *bar(branch.share, 20 if width >= 110 else 10, "accent" if is_own else "dim"),
        (" " + "  " * min(branch.depth, width // 8), ""),
        (branch.function, "bold" if is_own else ""),
        (f"  {place}", "dim"),
    ]


def _sentence(words: str, width: int, style: str) -> list[Line]:
    return [[(row, style)] for row in wrap(words, width)]


def profile_listing(profiles: Sequence[TrainerProfile], now: float, why_none: str, width: int) -> Listing:
    lines: list[Line] = []
    for profile in profiles:
        who = (
            f"Process {profile.pid}"
            if profile.rank is None
            else f"Rank {profile.rank} (process {profile.pid})"
        )
        if not profile.trees:
            lines += [
                *_sentence(f"{who} was not read: {profile.problem or 'it ran no Python'}", width, "warn"),
                [],
            ]
        for part, branches in profile.trees.items():
            lines.append(
                [(f"{who}: {_PARTS[part]}", "teal bold"), (f"  {_age(now - profile.taken_at)}", "dim")]
            )
            lines += [*(_branch_line(branch, width) for branch in branches), []]
    note: Line = [("waiting counts as time; your own code is bold", "dim")]
    return Listing([("Profile", "bold")], plain_rows(lines or _sentence(why_none, width, "dim")), note=note)


def rank_stacks_listing(groups: Sequence[StackGroup], age: float, why_none: str, width: int) -> Listing:
    lines = _sentence(why_none, width, "dim")
    if groups:
        lines = [*_sentence(summarise(groups), width, "bold"), []]
    for line in describe_groups(groups):
        if line.is_heading:
            lines += _sentence(line.text, width, "teal bold")
        else:
            lines += _sentence(line.text, width, "bold" if line.is_own else "")
    note = " · ".join(filter(None, ["the odd one first", _age(age)]))
    return Listing([("Stacks of all ranks", "bold")], plain_rows(lines), note=[(note, "dim")])
