"""Compares two runs by their steady step rates, which neither start-up nor a run's length disturbs."""

from dataclasses import dataclass

from perfmon.reports.document import Document
from perfmon.reports.figures import digits, seconds
from perfmon.reports.recorded.steps import Steps
from perfmon.samples.progress import StepSource


@dataclass(frozen=True)
class StepGain:
    """The field names are the JSON's keys."""

    before: float  # steps per second
    after: float
    source: str
    gain: float
    expected_gain: float | None  # that the first run's advice predicted

    @property
    def rates(self) -> str:
        counted = "batches" if self.source == StepSource.LOADER else "steps"
        return f"{digits(self.before)} {counted} a second before, {digits(self.after)} after"


def step_gain(first: Document, second: Document) -> StepGain | None:
    """None unless both counted the same thing: a batch need not be a step."""
    before: Steps | None = first.data.get("steps")
    after: Steps | None = second.data.get("steps")
    if not before or not after:
        return None
    source = next((source for source in before.by_source if source in after.by_source), None)
    if source is None:
        return None
    was, now = before.by_source[source], after.by_source[source]
    leading = [found for found in first.data["findings"] if found["cause"] == first.verdict.cause]
    return StepGain(was, now, source, round(now / was, 3), leading[0]["expected_gain"] if leading else None)


def gain_evidence(gain: StepGain, first: Document, second: Document) -> list[str]:
    evidence = []
    if gain.expected_gain:
        evidence.append(f"the advice predicted up to {gain.expected_gain:.1f}×")
    before, after = (run.data["steps"].start_up_seconds for run in (first, second))
    if before is not None and after is not None:
        evidence.append(f"start-up, set apart: {seconds(before)} before, {seconds(after)} after")
    return evidence
