"""The user's jobs: a row for each."""

from collections.abc import Sequence

from rich.cells import cell_len

from perfmon import units
from perfmon.causes import Cause
from perfmon.diagnosis.job_summary import JobSummary
from perfmon.text import to_ascii
from perfmon.ui.lines import Line
from perfmon.ui.palette import state_style
from perfmon.ui.table import Cell, Column, Table

MOST_NAME_CELLS = 40
MOST_SUMMARY_CELLS = 300


def short_id(job: JobSummary) -> str:
    """PBS adds its server's name."""
    return job.id.partition(".")[0]


def state_word(job: JobSummary) -> str:
    is_hung = bool(job.findings) and job.findings[0].cause == Cause.HANG
    return "hung" if is_hung else job.verdict.state


def job_table(jobs: Sequence[JobSummary], width: int) -> Table:
    longest_name = max((cell_len(job.name or "") for job in jobs), default=0)
    name_cells = min(longest_name, MOST_NAME_CELLS, width // 6)
    columns = [
        Column("job", "job", max([3, *(len(short_id(job)) for job in jobs)])),
        Column("name", "name", max(4, name_cells), spare=1),
        Column("nodes", "nodes", 5, right=True, spare=3),
        Column("state", "verdict", 8),
        Column("busy", "busy", 4, right=True),
        Column("steps", "steps/s", 7, right=True),
        Column("lost", "lost", 4, right=True),
        Column("lost_time", "time lost", 9, right=True, spare=2),
        Column("summary", "", 20, grow=MOST_SUMMARY_CELLS),
    ]
    return Table(columns, width)


def job_row(table: Table, job: JobSummary) -> Line:
    rate = job.steps_per_second
    cells: dict[str, Cell] = {
        "job": (short_id(job), "bold"),
        "name": job.name or units.UNKNOWN,
        "nodes": units.number(job.nodes),
        "state": (state_word(job), f"{state_style(job.verdict.state)} bold"),
        "busy": units.percent(job.busy_percent),
        "steps": units.number(rate, 2 if rate is not None and rate < 1 else 1),
        "lost": units.percent(job.lost_percent),
        "lost_time": units.duration(None if job.lost_seconds is None else round(job.lost_seconds)),
        "summary": (job.verdict.summary, "" if job.findings else "dim"),
    }
    return table.row(cells)


def job_printout(jobs: Sequence[JobSummary], width: int, *, ascii_only: bool) -> str:
    table = job_table(jobs, width)
    lines = [table.header(), *(job_row(table, job) for job in jobs)]
    text = "\n".join("".join(words for words, _ in line).rstrip() for line in lines)
    if any(job.simulated for job in jobs):
        text += "\nThe devices are simulated."
    return to_ascii(text) if ascii_only else text
