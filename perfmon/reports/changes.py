"""What differs between two runs: their figures, commands, plots and findings."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from perfmon.reports.document import Chart, Document, Facts, Figure, Point, Table
from perfmon.reports.figures import phrases, scaled
from perfmon.text import clip, width
from perfmon.units import GIB, MIB, UNKNOWN

NAME_CELLS = 24  # two longer names leave no room for the table
EDIT_CELLS = 120  # two lines of the screen
# A long run's plots are in larger units than a short one's.
AXIS_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "MiB": MIB, "GiB": GIB}


def changed_figures(
    before: Document, after: Document, names: Sequence[str], *, detail: bool, totals: bool = True
) -> tuple[Table, list[dict[str, Any]]]:
    """As a table, and for the JSON. Only with `totals` does the table have what grows with a run's length."""
    old, new = ({figure.label: figure for figure in run.figures} for run in (before, after))
    changes, rows = [], []
    for label, figure in (old | new).items():
        lacking = Figure(label, None, figure.show)
        first, second = old.get(label, lacking), new.get(label, lacking)
        if any(side.value is not None and not side.minor for side in (first, second)):
            changes.append({"figure": label, "before": first.value, "after": second.value})
            shown = (side.show(side.value) for side in (first, second))
            if totals or not figure.is_total:
                rows.append((label, *shown, _change(first.value, second.value)))
    if max(map(width, names)) > NAME_CELLS:
        names = ("First", "Second")
    return Table("What changed", ("", *names, "Change"), rows, detail=detail), changes


def _change(first: float | None, second: float | None) -> str:
    if first is None or second is None:
        return UNKNOWN
    if not first:
        return "from 0" if second else "0%"
    change = second / first - 1
    return f"{change:+,.0%}" if abs(change) > 0.005 else "0%"


def changed_command(before: Document, after: Document) -> list[Facts]:
    """The words that differ and, among the details, both commands in full."""
    old, new = (run.data.get("command") for run in (before, after))
    if not old or not new or old.split() == new.split():
        return []
    edits = clip(phrases(_edits(old.split(), new.split())), EDIT_CELLS)
    return [
        Facts("Command", [("Command", edits)]),
        Facts("Both commands", [("Before", old), ("After", new)], detail=True),
    ]


def _edits(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = " ".join(old[old_start:old_end]), " ".join(new[new_start:new_end])
        if kind == "insert":
            yield f"added {added}"
        elif kind == "delete":
            yield f"removed {removed}"
        elif kind == "replace":
            word_before = old[old_start - 1] if old_start else ""
            is_its_value = word_before.startswith("-") and not removed.startswith("-")
            yield f"{word_before} {removed} → {added}" if is_its_value else f"{removed} → {added}"


def joined_charts(before: Document, after: Document, names: Sequence[str]) -> list[Chart]:
    """Each plot that both runs have, with the main line of each, in the first run's units."""
    if before.kind != "recording" or after.kind != "recording":
        return []
    old, new = (_single_line_charts(run) for run in (before, after))
    labels = names if names[0] != names[1] else ("before", "after")
    charts = []
    for title, first in old.items():
        if second := new.get(title):
            lines = {
                label: _main_line(chart, first) for label, chart in zip(labels, (first, second), strict=True)
            }
            top = first.y_top if first.y_top == second.y_top else None
            charts.append(Chart(title, first.x_label, first.y_label, lines, guides=(labels[0],), y_top=top))
    return charts


def _single_line_charts(run: Document) -> dict[str, Chart]:
    """By title. Reading beside writing, for two runs, would be four lines."""
    charts = (block for block in run.blocks if isinstance(block, Chart) and not block.bars)
    return {chart.title: chart for chart in charts if len(chart.series.keys() - {"limit", "lowest"}) == 1}


def _main_line(chart: Chart, units_of: Chart) -> list[Point]:
    x_factor = AXIS_UNITS.get(chart.x_label, 1) / AXIS_UNITS.get(units_of.x_label, 1)
    y_factor = AXIS_UNITS.get(chart.y_label, 1) / AXIS_UNITS.get(units_of.y_label, 1)
    return [(x * x_factor, scaled(y, y_factor)) for x, y in next(iter(chart.series.values()))]


def changed_findings(before: Document, after: Document) -> tuple[Facts, dict[str, list[str] | None]]:
    """As sentences, and the causes by their JSON key."""
    keys = ("findings_gone", "findings_new", "findings_remaining")
    was, now = _findings(before), _findings(after)
    if was is None or now is None:
        return Facts("Findings", []), dict.fromkeys(keys)
    groups = {
        "Went away": {cause: was[cause] for cause in was if cause not in now},
        "New": {cause: now[cause] for cause in now if cause not in was},
        "Remains": {cause: now[cause] for cause in now if cause in was},
    }
    rows = [(label, f"{cause}: {text}") for label, group in groups.items() for cause, text in group.items()]
    facts = Facts("Findings", rows or [("Findings", "none in either run")])
    return facts, {key: list(group) for key, group in zip(keys, groups.values(), strict=True)}


def _findings(run: Document) -> dict[str, str] | None:
    """The worst finding's summary for each cause, worst first. None where the file cannot have findings."""
    found = run.data.get("findings")
    if found is None:
        return None
    worst: dict[str, str] = {}
    for finding in found:
        if not finding.get("bystander"):
            worst.setdefault(finding["cause"], finding["summary"])
    return worst
