"""Runs side by side: before and after, or a series over processor counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perfmon.errors import PerfmonError
from perfmon.reports.changes import changed_figures, changed_findings
from perfmon.reports.document import Chart, Document, Facts, Table, Verdict, rows_of
from perfmon.reports.figures import digits, failure, phrases, seconds
from perfmon.reports.scaling import Scaling, fit
from perfmon.text import clip
from perfmon.units import number, share

COUNTED = ("GPUs", "tiles", "ranks", "cores", "nodes")  # the first that differs makes the series
SAME = 0.02  # a smaller change in time is within what two runs of the same program show
GOOD_EFFICIENCY = 0.7
NAME_CELLS = 36


@dataclass(frozen=True)
class Run:
    name: str
    document: Document

    @property
    def seconds(self) -> float:
        if not self.document.seconds:
            raise PerfmonError(f"{self.name}: the run took no measurable time, so it cannot be compared")
        return self.document.seconds


def compare_runs(runs: Sequence[Run], processors: Sequence[float] | None, *, weak: bool) -> Document:
    if len({run.document.kind == "sambatune" for run in runs}) > 1:
        raise PerfmonError("a SambaTune section report can be compared only with another")
    unit, counts = ("processors", processors) if processors else _counts(runs)
    if counts and len(set(counts)) > 1:
        document = _series(runs, counts, unit, weak)
    elif weak or (len(runs) > 2 and not counts):
        raise PerfmonError(
            "a series needs different processor counts: give them with --processors, as in 1,2,4"
        )
    else:
        document = _in_order(runs, counts)
    _add_cautions(document, runs)
    if len(runs) == 2:
        before, after = (run.document for run in runs)
        facts, findings = changed_findings(before, after)
        names = _names([run.name for run in runs])
        table, changes = changed_figures(before, after, names, detail=len(set(processors or ())) > 1)
        document.blocks += [facts, table]
        document.data |= {"changes": changes, **findings}
    return document


def _add_cautions(document: Document, runs: Sequence[Run]) -> None:
    """What makes a time unfit to compare."""
    named = list(zip(_names([run.name for run in runs]), (run.document for run in runs), strict=True))
    notes = [f"{name} failed: {how}" for name, run in named if (how := failure(run.data.get("exit_status")))]
    unended = [name for name, run in named if run.kind == "recording" and run.data["exit_status"] is None]
    if unended:
        which = "each time" if len(unended) == len(runs) else f"the time of {', '.join(unended)}"
        notes.append(f"{which} is how long the recording lasts, and the job may have run longer")
    simulated = any(run.data.get("simulated") for _, run in named)
    document.subtitle = phrases([simulated and "simulated", document.subtitle])
    document.blocks.insert(0, Facts("Caution", [("Caution", note) for note in notes]))
    document.data |= {"simulated": simulated, "notes": notes}


def _counts(runs: Sequence[Run]) -> tuple[str, list[float] | None]:
    shared = [
        (unit, [run.document.processors[unit] for run in runs])
        for unit in COUNTED
        if all(run.document.processors.get(unit) for run in runs)
    ]
    differing = [(unit, counts) for unit, counts in shared if len(set(counts)) > 1]
    return (differing or shared)[0] if shared else ("processors", None)


def _record(run: Run, count: float | None, speedup: float, efficiency: float | None) -> dict[str, Any]:
    return {
        "file": run.name,
        "processors": count,
        "real_seconds": run.seconds,
        "speedup": speedup,
        "efficiency": efficiency,
    }


def _table(records: Sequence[dict[str, Any]], unit: str) -> Table:
    rows = [
        (
            name,
            digits(record["processors"], 6),
            seconds(record["real_seconds"]),
            number(record["speedup"], 2),
            number(record["efficiency"], 3),
        )
        for name, record in zip(_names([record["file"] for record in records]), records, strict=True)
    ]
    header = ("Run", unit[0].upper() + unit[1:], "Time", "Speedup", "Efficiency")
    columns = len(header) - (records[0]["efficiency"] is None)  # only a series has one
    return Table("Runs", header[:columns], [row[:columns] for row in rows])


def _names(paths: Sequence[str]) -> list[str]:
    """Without their folder if all are in the same one, and cut at the front: paths differ at their ends."""
    if len({path.rpartition("/")[0] for path in paths}) == 1:
        paths = [path.rpartition("/")[2] for path in paths]
    return [clip(path[::-1], NAME_CELLS)[::-1] for path in paths]


def _in_order(runs: Sequence[Run], counts: Sequence[float] | None) -> Document:
    first, last = runs[0], runs[-1]
    records = [_record(run, counts[0] if counts else None, first.seconds / run.seconds, None) for run in runs]
    speedup = first.seconds / last.seconds
    if abs(speedup - 1) < SAME:
        change = "takes about the same time"
    else:
        change = f"is {digits(speedup)}× as fast" if speedup > 1 else f"takes {digits(1 / speedup)}× as long"
    which = "second" if len(runs) == 2 else "last"
    summary = f"The {which} run {change}: {seconds(first.seconds)} before, {seconds(last.seconds)} after"
    after = last.document.verdict
    return Document(
        kind="comparison",
        title=" → ".join(_names([first.name, last.name])),
        subtitle="",
        verdict=Verdict(summary, (), after.advice if after.cause else None, after.cause),
        blocks=[_table(records, "processors")] if len(runs) > 2 else [],
        data={"runs": records, "serial_fraction": None},
        rows=rows_of(records),
    )


def _series(runs: Sequence[Run], counts: Sequence[float], unit: str, weak: bool) -> Document:
    ordered = sorted(zip(counts, runs, strict=True), key=lambda pair: pair[0])
    counts = [count for count, _ in ordered]
    scaling = fit(counts, [run.seconds for _, run in ordered], weak=weak)
    records = [
        _record(run, count, speedup, efficiency)
        for (count, run), speedup, efficiency in zip(
            ordered, scaling.speedups, scaling.efficiencies, strict=True
        )
    ]
    law = "Gustafson" if weak else "Amdahl"
    steps = [scaling.base + (counts[-1] - scaling.base) * step / 32 for step in range(33)]
    series = {
        "measured": list(zip(counts, scaling.speedups, strict=True)),
        f"{law}'s law": [(count, scaling.law(count) / scaling.law(scaling.base)) for count in steps],
        "ideal": [(count, count / scaling.base) for count in (counts[0], counts[-1])],
    }
    chart = Chart("Scaling", unit, "speedup", series, guides=("ideal",), unjoined=("measured",), detail=False)
    return Document(
        kind="comparison",
        title=f"{'Weak' if weak else 'Strong'} scaling",
        subtitle=f"{len(runs)} runs, {counts[0]:g} to {counts[-1]:g} {unit}",
        verdict=_series_verdict(scaling, counts, unit),
        blocks=[_table(records, unit), chart],
        data={
            "runs": records,
            "serial_fraction": scaling.serial_fraction,
            "speedup_ceiling": scaling.ceiling,
            "law": law.lower(),
            "processor_unit": unit,
            "baseline_processors": scaling.base,
        },
        rows=rows_of(records),
    )


def _series_verdict(scaling: Scaling, counts: Sequence[float], unit: str) -> Verdict:
    against = "" if scaling.base == 1 else f" over {scaling.base:g}"
    summary = (
        f"{counts[-1]:g} {unit} give a {'scaled ' if scaling.weak else ''}speedup of "
        f"{digits(scaling.speedups[-1])}{against}, at an efficiency of {digits(scaling.efficiencies[-1])}"
    )
    serial = f"serial fraction {digits(scaling.serial_fraction * 100)}%"
    if scaling.weak:
        evidence = [
            f"{serial} by Gustafson's law: each one added gives {digits(1 - scaling.serial_fraction)} more"
        ]
    elif scaling.ceiling:
        evidence = [f"{serial} by Amdahl's law: at most {digits(scaling.ceiling)}× the speed of one"]
    else:
        evidence = ["no serial fraction shows, so Amdahl's law gives no ceiling"]
    if max(scaling.efficiencies) > 1 + SAME:
        evidence.append("an efficiency above 1 often means that the data came to fit in cache")
    peak = counts[scaling.speedups.index(max(scaling.speedups))]
    if peak < counts[-1]:
        evidence.append(f"it slows down past {peak:g}, which the law cannot describe")
    good = max(
        count for count, value in zip(counts, scaling.efficiencies, strict=True) if value >= GOOD_EFFICIENCY
    )
    advice = (
        f"Efficiency is under {share(GOOD_EFFICIENCY)} beyond {good:g} of the {counts[-1]:g} {unit}."
        if good < counts[-1]
        else None
    )
    return Verdict(summary, evidence, advice)
