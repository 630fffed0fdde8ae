"""Runs side by side: before and after, or a series over processor counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from perfmon.causes import Cause
from perfmon.errors import PerfmonError
from perfmon.reports.changes import changed_command, changed_figures, changed_findings, joined_charts
from perfmon.reports.document import Chart, Document, Facts, Table, Verdict, rows_of
from perfmon.reports.figures import digits, how_it_failed, phrases, seconds
from perfmon.reports.scaling import Scaling, fit
from perfmon.reports.step_rates import StepGain, gain_evidence, step_gain
from perfmon.text import clip
from perfmon.units import number, share

COUNTED = ("GPUs", "tiles", "ranks", "cores", "nodes")  # the first that differs makes the series
SAME = 0.02  # a smaller change in time is within what two runs of the same program show
SAME_LENGTH = 0.1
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

    @property
    def failed(self) -> str | None:
        return how_it_failed(self.document.data.get("exit_status"))

    @property
    def hung(self) -> bool:
        return self.document.verdict.cause == Cause.HANG

    @property
    def is_unended(self) -> bool:
        """Its time is that of a recording, which need not be the job's."""
        return self.document.kind == "recording" and self.document.data["exit_status"] is None


@dataclass(frozen=True)
class Outcome:
    """How the last run did against the first, by one measure."""

    words: str  # the rest of a sentence about the last run
    is_gain: bool
    evidence: Sequence[str] = ()


def compare_runs(runs: Sequence[Run], processors: Sequence[float] | None, *, weak: bool) -> Document:
    if len({run.document.kind == "sambatune" for run in runs}) > 1:
        raise PerfmonError("a SambaTune section report can be compared only with another")
    unit, counts = ("processors", processors) if processors else _counts(runs)
    differ = len(set(counts or ())) > 1
    asks_for_series = bool(processors or weak)
    if differ and not asks_for_series and _are_equal_excerpts(runs):
        document = _in_order(runs, counts)
    elif counts and differ:
        document = _series(runs, counts, unit, weak)
        if len(runs) == 2 and not asks_for_series and any(run.is_unended for run in runs):
            in_order = _in_order(runs, counts)  # a recording's length is no speed, so no scaling is drawn
            document = replace(in_order, data=in_order.data | document.data, rows=document.rows)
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
        is_series = len(set(processors or ())) > 1
        are_whole = not any(run.is_unended for run in runs)
        table, changes = changed_figures(before, after, names, detail=is_series, totals=are_whole)
        document.blocks += [
            facts,
            *changed_command(before, after),
            table,
            *joined_charts(before, after, names),
        ]
        document.data |= {"changes": changes, **findings}
    return document


def _add_cautions(document: Document, runs: Sequence[Run]) -> None:
    """What makes a time unfit to compare, and all that each run's own report warns of."""
    named = list(zip(_names([run.name for run in runs]), runs, strict=True))
    notes = [f"{name} {run.failed}" for name, run in named if run.failed]
    unended = [name for name, run in named if run.is_unended]
    if unended:
        which = "each time" if len(unended) == len(runs) else f"the time of {', '.join(unended)}"
        notes.append(f"{which} is how long the recording lasts, and the job may have run longer")
    names_by_note: dict[str, list[str]] = {}
    for name, run in named:
        for note in run.document.data.get("notes") or ():
            if note != f"the command {run.failed}":
                names_by_note.setdefault(note, []).append(name)
    for note, names in names_by_note.items():
        notes.append(f"{'each run' if len(names) == len(runs) else ', '.join(names)}: {note}")
    simulated = any(run.document.data.get("simulated") for run in runs)
    document.subtitle = phrases([simulated and "simulated", document.subtitle, _dates(runs)])
    document.blocks.insert(0, Facts("Caution", [("Caution", note) for note in notes]))
    document.data |= {"simulated": simulated, "notes": notes}


def _dates(runs: Sequence[Run]) -> str:
    """Of the earliest run and the latest, in local time as in their own reports."""
    starts = filter(None, (run.document.data.get("started") for run in runs))
    days = sorted({datetime.fromisoformat(start).astimezone().date() for start in starts})
    return f"{days[0]} to {days[-1]}" if len(days) > 1 else "".join(map(str, days))


def _are_equal_excerpts(runs: Sequence[Run]) -> bool:
    """Recordings that were all stopped after about the same time say nothing of scaling."""
    if not all(run.is_unended for run in runs):
        return False
    lengths = [run.seconds for run in runs]
    return min(lengths) > (1 - SAME_LENGTH) * max(lengths)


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
    records = [
        _record(run, counts[place] if counts else None, first.seconds / run.seconds, None)
        for place, run in enumerate(runs)
    ]
    return Document(
        kind="comparison",
        title=" → ".join(_names([first.name, last.name])),
        subtitle="",
        verdict=_verdict_in_order(first, last, "second" if len(runs) == 2 else "last"),
        blocks=[_table(records, "processors")] if len(runs) > 2 else [],
        data={"runs": records, "serial_fraction": None, "steps": step_gain(first.document, last.document)},
        rows=rows_of(records),
    )


def _verdict_in_order(first: Run, last: Run, which: str) -> Verdict:
    """Its cause is the last run's, unless that run is a gain: what limits it then is no alarm."""
    after = last.document.verdict
    advice = f"Next: {after.advice}" if after.cause and after.advice else None
    for place, run in ((which, last), ("first", first)):
        if run.failed:
            summary = f"The {place} run {run.failed}, so the times cannot be compared"
            return Verdict(summary, [_times(first, last)], advice, after.cause, doubtful=True)
    outcome = (
        _by_hangs(first, last) or _by_steps(first, last) or _by_time(first, last) or _by_work(first, last)
    )
    if not outcome:
        summary = "Cannot tell which run is faster: they have no step rate or device in common"
        evidence = [f"recorded for {_times(first, last)}", "perfmon run times a whole run"]
        return Verdict(summary, evidence, advice, after.cause, doubtful=True)
    summary = f"The {which} run {outcome.words}"
    if outcome.is_gain:
        return Verdict(summary, outcome.evidence, advice)
    return Verdict(summary, outcome.evidence, advice, after.cause, doubtful=True)


def _times(first: Run, last: Run) -> str:
    return f"{seconds(first.seconds)} before, {seconds(last.seconds)} after"


def _by_hangs(first: Run, last: Run) -> Outcome | None:
    """A step rate ends with the last step, so it says nothing of a hang."""
    if not first.hung and not last.hung:
        return None
    steps = step_gain(first.document, last.document)
    evidence = [f"while they stepped, {steps.rates}"] if steps else []
    if last.hung:
        return Outcome("hung too" if first.hung else "hung, and the first did not", False, evidence)
    return Outcome("did not hang, and the first did", True, evidence)


def _by_steps(first: Run, last: Run) -> Outcome | None:
    steps = step_gain(first.document, last.document)
    if not steps:
        return None
    evidence = gain_evidence(steps, first.document, last.document)
    work = _by_work(first, last)
    if steps.gain <= 1 - SAME and work and work.is_gain:
        evidence.insert(0, f"but it {work.words}. If its batch is larger, go by the samples a second")
    if not (first.is_unended or last.is_unended):
        evidence.append(f"in all, {_times(first, last)}")
    return Outcome(f"{_pace(steps)}: {steps.rates}", steps.gain >= 1 + SAME, evidence)


def _by_time(first: Run, last: Run) -> Outcome | None:
    if first.is_unended or last.is_unended:
        return None
    speedup = first.seconds / last.seconds
    if speedup >= 1 + SAME:
        change = f"is {digits(speedup)}× as fast"
    elif speedup > 1 - SAME:
        change = "takes about the same time"
    else:
        change = f"takes {digits(1 / speedup)}× as long"
    return Outcome(f"{change}: {_times(first, last)}", speedup >= 1 + SAME)


def _by_work(first: Run, last: Run) -> Outcome | None:
    was, now = (run.document.data.get("working_share") for run in (first, last))
    if was is None or now is None:
        return None
    if now > was + SAME:
        change = "more"
    elif now < was - SAME:
        change = "less"
    else:
        change = "about as much"
    words = f"works its devices {change}: {share(was)} of the time before, {share(now)} after"
    return Outcome(words, now > was + SAME, [f"recorded for {_times(first, last)}"])


def _pace(steps: StepGain) -> str:
    if abs(steps.gain - 1) < SAME:
        return "steps at about the same rate"
    if steps.gain < 1:
        return f"steps {share(1 - steps.gain)} slower"
    return f"steps {digits(steps.gain)}× as fast"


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
        verdict=_failed_series(runs) or _series_verdict(scaling, counts, unit),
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


def _failed_series(runs: Sequence[Run]) -> Verdict | None:
    failed = sum(1 for run in runs if run.failed)
    if not failed:
        return None
    summary = f"{failed} of the {len(runs)} runs failed, so the scaling below cannot be trusted"
    return Verdict(summary, (), "Compare only the runs that ended well.", doubtful=True)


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
