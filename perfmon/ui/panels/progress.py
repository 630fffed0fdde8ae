"""A job's steps in words."""

from perfmon.model.process_views import leading_progress
from perfmon.model.snapshot import NodeView, ProgressView
from perfmon.samples.progress import StepSource
from perfmon.ui.lines import Line
from perfmon.ui.table import Cell
from perfmon.units import UNKNOWN, duration


def rate_text(steps_per_second: float) -> str:
    return f"{steps_per_second:.0f}" if steps_per_second >= 100 else f"{steps_per_second:.3g}"


def rate_cell(progress: ProgressView | None) -> Cell:
    if not progress:
        return UNKNOWN, "dim"
    return rate_text(progress.steps_per_second), "" if progress.steps_per_second else "bad bold"


def progress_parts(node: NodeView) -> list[Line]:
    """The most telling first, as a narrow screen drops the last."""
    progress = leading_progress(node)
    if not progress:
        return []
    counted = "batches" if progress.source == StepSource.LOADER else "steps"
    rate = f"{rate_text(progress.steps_per_second)} {counted}/s"
    parts: list[Line] = [[(rate, "accent bold"), (f" by {progress.source}", "dim")]]
    if progress.seconds_left is not None:
        left = f"{duration(progress.seconds_left)} left{' in the epoch' if progress.of_epoch else ''}"
        if progress.seconds_over_limit:
            parts.append(
                [(f"{left}: {duration(progress.seconds_over_limit)} past the time limit", "warn bold")]
            )
        else:
            parts.append([(left, "")])
    if progress.step is not None:
        total = f" of {progress.total_steps:,}" if progress.total_steps else ""
        parts.append([(f"step {progress.step:,}{total}", "dim")])
    return parts
