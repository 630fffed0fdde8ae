"""What differs between two runs: their figures and their findings."""

from collections.abc import Sequence
from typing import Any

from perfmon.reports.document import Chart, Document, Facts, Figure, Table
from perfmon.text import width
from perfmon.units import UNKNOWN

NAME_CELLS = 24  # two longer names leave no room for the table


def changed_figures(
    before: Document, after: Document, names: Sequence[str], *, detail: bool
) -> tuple[Table, list[dict[str, Any]]]:
    """As a table, and for the JSON."""
    old, new = ({figure.label: figure for figure in run.figures} for run in (before, after))
    changes, rows = [], []
    for label, figure in (old | new).items():
        lacking = Figure(label, None, figure.show)
        first, second = old.get(label, lacking), new.get(label, lacking)
        if any(side.value is not None and not side.minor for side in (first, second)):
            changes.append({"figure": label, "before": first.value, "after": second.value})
            shown = (side.show(side.value) for side in (first, second))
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


def changed_command(before: Document, after: Document) -> Facts:
    old, new = (run.data.get("command") for run in (before, after))
    differ = old and new and old != new
    return Facts("Commands", [("Before", str(old)), ("After", str(new))] if differ else [], detail=True)


def joined_charts(before: Document, after: Document, names: Sequence[str]) -> list[Chart]:
    """Each plot that both runs have on the same axes, with the main line of each."""
    if before.kind != "recording" or after.kind != "recording":
        return []
    old, new = (
        {
            (block.title, block.x_label, block.y_label): block
            for block in run.blocks
            if isinstance(block, Chart)
        }
        for run in (before, after)
    )
    labels = names if names[0] != names[1] else ("before", "after")
    charts = []
    for axes, first in old.items():
        if axes in new and not first.bars:
            lines = (next(iter(chart.series.values())) for chart in (first, new[axes]))
            if len(first.series.keys() - {"limit", "lowest"}) == 1:  # not reading beside writing
                top = first.y_top if first.y_top == new[axes].y_top else None
                charts.append(Chart(*axes, dict(zip(labels, lines, strict=True)), y_top=top))
    return charts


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
