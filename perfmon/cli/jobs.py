"""`perfmon jobs`: each of the user's running jobs, worst first."""

import asyncio
import shutil
import sys

import click
import msgspec

from perfmon.cli import output
from perfmon.cli.options import tell
from perfmon.cli.signals import STOP_SIGNALS
from perfmon.collectors.base import Settings
from perfmon.feeds.live import open_live

PIPE_COLUMNS = 400  # so that no summary is cut


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Look at each job once, and print JSON.")
@click.option("--once", is_flag=True, help="Look at each job once, and print a table, as for a pipe.")
@click.option("--ascii", "ascii_only", is_flag=True, help="Draw with ASCII characters only.")
def jobs(as_json: bool, once: bool, ascii_only: bool) -> None:
    """List your running jobs with their verdicts, worst first. Enter opens one."""
    from perfmon.feeds.job_survey import running_jobs

    job_ids = asyncio.run(running_jobs())
    ascii_only = ascii_only or output.needs_ascii()
    if not (job_ids or as_json):
        tell("you have no running job")
    elif as_json or once or not output.has_screen():
        _print(job_ids, as_json, ascii_only)
    else:
        _show(job_ids, ascii_only)


def _show(job_ids: list[str], ascii_only: bool) -> None:
    from perfmon.cli.watch import watch
    from perfmon.feeds.job_survey import JobSurvey
    from perfmon.ui.start import choose_job

    chosen = choose_job(JobSurvey(job_ids), ascii_only=ascii_only)
    if chosen:
        live = open_live(Settings(), None, chosen, None)
        watch(
            live,
            once=False,
            as_json=False,
            record=None,
            overwrite=False,
            skip_idle=False,
            ascii_only=ascii_only,
        )


def _print(job_ids: list[str], as_json: bool, ascii_only: bool) -> None:
    from perfmon.diagnosis.job_summary import JobList
    from perfmon.feeds.job_survey import JobSurvey
    from perfmon.ui.panels.jobs import job_printout

    survey = JobSurvey(job_ids)

    async def look_until_stopped() -> None:
        looking = asyncio.create_task(survey.look_once())
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, looking.cancel)
        await looking

    if sys.stderr.isatty() and job_ids:
        tell("looking at each job for 10 s or more")
    try:
        asyncio.run(look_until_stopped())
    except asyncio.CancelledError:  # a verdict from half a look would be a guess
        raise click.Abort from None
    if as_json:
        click.echo(msgspec.json.encode(JobList(jobs=tuple(survey.jobs))))
    else:
        width = max(80, shutil.get_terminal_size().columns) if sys.stdout.isatty() else PIPE_COLUMNS
        click.echo(job_printout(survey.jobs, width, ascii_only=ascii_only))
