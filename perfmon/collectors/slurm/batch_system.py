"""What perfmon needs to know of Slurm."""

import os
import re
import shutil

from perfmon.collectors.base import Failed
from perfmon.collectors.slurm.collector import SlurmCollector
from perfmon.collectors.sources import JOB, BatchSystem, Command, RawOutput
from perfmon.collectors.system import children
from perfmon.samples.job import Scheduler


async def _running_jobs() -> list[str]:
    output = await children.run(
        ["squeue", "--noheader", f"--user={os.getuid()}", "--states=RUNNING", "--format=%A"]
    )
    if output.status:
        raise Failed(output.complaint())
    return output.stdout.split()


_WORDS = "RUNNING None UNLIMITED gpu gres cpu mem node billing IDX CNT CPU_IDs CPUs Task GRES JOB_GRES TRES"
_RAW_OUTPUT = RawOutput(
    (Command(("scontrol", "--version")), Command(("scontrol", "-d", "show", "job", JOB), _WORDS))
)
SLURM = BatchSystem(
    words=Scheduler(),
    job_id=re.compile(r"[0-9]{1,10}([_+][0-9]{1,10})?"),
    is_installed=lambda: shutil.which("scontrol") is not None,
    collector=SlurmCollector,
    running_jobs=_running_jobs,
    raw_output=_RAW_OUTPUT,
)
