"""Questions to the PBS server. Everyone shares it, so each is about one job, and is asked rarely."""

import asyncio
import os
import re

from perfmon.collectors.base import Absent, Failed
from perfmon.collectors.pbs.batch_system import CONFIGURATION, JOB_ID
from perfmon.collectors.processes.table import user_name
from perfmon.collectors.sources import Placement
from perfmon.collectors.system import children, procfs, tools
from perfmon.parsers.pbs import PbsJob, parse_jobs

ANSWER_SECONDS = 30.0
NO_SUCH_JOB = ("Unknown Job Id", "Job has finished")
ENDED_STATES = frozenset("EFMX")  # exiting, finished, moved to another server, and a finished subjob
OBSTACLES = {
    "Q": "is queued",
    "H": "is held",
    "W": "is waiting for its start time",
    "S": "is suspended",
    "U": "is suspended",
}


def programs_folder() -> str:
    """A command given to ssh gets no login's PATH, which is where PBS puts its programs."""
    configuration = procfs.read_text(os.environ.get("PBS_CONF_FILE", CONFIGURATION))
    home = re.search(r"^PBS_EXEC=(\S+)", configuration, re.MULTILINE)
    return f"{home[1] if home else '/opt/pbs'}/bin"


async def _run(program: str, *arguments: str) -> children.Output:
    try:
        argv = [tools.find(program, programs_folder()), *arguments]
        return await asyncio.wait_for(children.run(argv), ANSWER_SECONDS)
    except Absent as error:
        raise Failed(str(error)) from error
    except asyncio.TimeoutError:
        raise Failed(f"{program} gave no answer in {ANSWER_SECONDS:g} s") from None


async def ask_server(job_id: str) -> PbsJob | None:
    """None for a job that has finished, or that PBS does not know. Raises Failed."""
    for form in (("-F", "json"), ()):  # old versions have no JSON, and some write it beyond repair
        output = await _run("qstat", "-f", *form, job_id)
        if jobs := parse_jobs(output.stdout):
            return jobs[0]
        if any(words in output.stdout + output.stderr for words in NO_SUCH_JOB):
            return None
    raise Failed(f"qstat: {output.complaint().removeprefix('qstat: ')}")


async def locate(job_id: str) -> Placement:
    if not JOB_ID.fullmatch(job_id):
        raise Failed("it is not a PBS job id, such as 48211, 48211.server or 48211[3]")
    try:
        job = await ask_server(job_id)
    except Failed:
        if placement := _own_placement(job_id):
            return placement
        raise
    if job is None:
        return Placement(job_id, (), "has already ended, or the id is wrong", has_ended=True)
    # A job that is queued again has lost its nodes, too.
    has_ended = job.state in ENDED_STATES or not job.shares
    return Placement(job.id, tuple(job.shares), _obstacle(job), has_ended)


def _own_placement(job_id: str) -> Placement | None:
    """From inside the job, for centres whose compute nodes cannot reach the server."""
    own_id = os.environ.get("PBS_JOBID", "")
    if not f"{own_id}.".startswith(f"{job_id}."):
        return None
    hosts = procfs.read_text(os.environ.get("PBS_NODEFILE", "")).split()  # a line for each rank
    return Placement(own_id, tuple(dict.fromkeys(hosts))) if hosts else None


def _obstacle(job: PbsJob) -> str | None:
    if "[]" in job.id:
        return f"is an array: name one of its subjobs, such as {job.id.partition('[')[0]}[1]"
    if job.state in ENDED_STATES:
        return "has already ended"
    if job.state != "R" or not job.shares:
        return OBSTACLES.get(job.state, "is not running just now")
    return None


async def running_jobs() -> list[str]:
    output = await _run("qselect", "-u", user_name(os.getuid()), "-s", "R")
    if output.status:
        raise Failed(output.complaint())
    return output.stdout.split()
