"""What perfmon needs to know of PBS."""

import os
import re
import shutil

from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.sources import JOB, BatchSystem, Command, Missing, Placement, RawOutput
from perfmon.samples.job import Scheduler

CONFIGURATION = "/etc/pbs.conf"
JOB_ID = re.compile(r"[0-9]{1,12}(\[[0-9]{0,10}\])?(\.[\w.@-]{1,200})?", re.ASCII)
WORDS = Scheduler(
    name="PBS",
    cores_request="ncpus={count} for each task in -l select, and mpiexec --depth={count} --cpu-bind depth",
    gpus_request="ngpus={count} in -l select",
    run_request="-l select={nodes}:ncpus={node_cores}:mpiprocs={tasks}:mem={memory}",
    run_gpus_request=":ngpus={count}",
    binding="mpiexec --depth={count} --cpu-bind depth",
    gibibytes="gb",
    mebibytes="mb",
)


def _is_installed() -> bool:
    return bool(os.environ.get("PBS_JOBID") or os.path.exists(CONFIGURATION) or shutil.which("qstat"))


def _collector(settings: Settings, board: LatestReadings) -> Collector:
    if not (_is_installed() or "." in (settings.job or "")):  # only PBS puts a server's name in a job's id
        why = f"no qstat on PATH, and no {CONFIGURATION}"
        return Missing(settings, board, "pbs", why, finds_accelerators=False)
    from perfmon.collectors.pbs.collector import PbsCollector

    return PbsCollector(settings, board)


async def _running_jobs() -> list[str]:
    from perfmon.collectors.pbs import server

    return await server.running_jobs()


async def _locate(job_id: str) -> Placement:
    from perfmon.collectors.pbs import server

    return await server.locate(job_id)


_WORDS = """Job Id ncpus ngpus mem mpiprocs ompthreads True False scatter free excl shared
Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"""
_RAW_OUTPUT = RawOutput(
    (
        Command(("qstat", "--version"), "pbs_version"),
        Command(("qstat", "-f", "-F", "json", JOB), _WORDS),
        Command(("qstat", "-f", JOB), _WORDS, is_wrapped=True),
    ),
    "/opt/pbs/bin",
)
PBS = BatchSystem(WORDS, JOB_ID, _is_installed, _collector, _running_jobs, _locate, _RAW_OUTPUT)
