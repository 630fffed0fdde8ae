"""The raw output of every tool on this node, without names, for someone who has no such machine."""

import asyncio
import glob
import os
import re
import shlex
import socket
import time
from collections.abc import Sequence

from perfmon.collectors.accelerators import VENDORS
from perfmon.collectors.base import Absent, Failed, Notes
from perfmon.collectors.batch_systems import BATCH_SYSTEMS
from perfmon.collectors.doctor.anonymise import Anonymiser
from perfmon.collectors.processes.table import user_name
from perfmon.collectors.sources import JOB, Command, RawOutput
from perfmon.collectors.system import children, procfs, tools
from perfmon.collectors.system.openers import find_openings
from perfmon.samples.job import Job

COMMAND_SECONDS = 15.0
MOST_CHARACTERS = 1 << 20  # of one command's output
MOST_FILES = 200  # of one pattern
MOST_JOBS = 2
CGROUP_WORDS = """cpu cpuacct cpuset memory devices freezer pids blkio hugetlb name systemd system user slice
scope service pbs_jobs jobid jobs slurm slurmstepd step_batch step_extern"""


def local_names() -> set[str]:
    host = socket.gethostname()
    users = {user_name(os.getuid()), os.environ.get("USER", ""), os.environ.get("SUDO_USER", "")}
    return {host, host.partition(".")[0], *users} - {"root"}  # which names nobody, and is in many a message


async def gather(jobs: Sequence[Job], anonymiser: Anonymiser) -> list[str]:
    """A titled section for each command and set of files. Sources that are not here have none."""
    surveys = [_survey(vendor.raw_output, (), anonymiser) for vendor in VENDORS]
    for system in BATCH_SYSTEMS:
        own = [job for job in jobs if job.scheduler.name == system.words.name]
        if own:
            surveys.append(_survey(system.raw_output, own[:MOST_JOBS], anonymiser))
    return [section for sections in await asyncio.gather(*surveys) for section in sections]


async def _survey(raw: RawOutput, jobs: Sequence[Job], anonymiser: Anonymiser) -> list[str]:
    runs = []  # side by side, since a tool that hangs does so for each of its commands
    for command in raw.commands:
        for job_id in [job.id for job in jobs] if JOB in command.argv else [JOB]:
            runs.append(_command_section(command, job_id, raw.folder, anonymiser))
    sections = [section for found in await asyncio.gather(*runs) for section in found]
    paths = [path for pattern in raw.files for path in sorted(glob.glob(pattern))[:MOST_FILES]]
    if paths:
        lines = (f"{path}: {procfs.read_text(path).strip() or '(unreadable)'}" for path in paths)
        sections.append("=== files\n" + anonymiser.figures("\n".join(lines)))
    devices = {path for pattern in raw.open_devices for path in glob.glob(pattern)}
    for opening in find_openings(devices)[:MOST_FILES] if devices else ():
        text = procfs.read_text(f"/proc/{opening.pid}/fdinfo/{opening.descriptor}")
        unnamed = re.sub(r"(?m)^(drm-client-name:).*", r"\1", text)
        sections.append(f"=== fdinfo of {opening.path} in process {opening.pid}\n{unnamed}")
    for pid in [job.pids[-1] for job in jobs if job.pids]:
        text = anonymiser.listing(procfs.read_text(f"/proc/{pid}/cgroup"), CGROUP_WORDS.split())
        sections.append(f"=== cgroup of a job's process\n{text}")
    return sections


async def _command_section(
    command: Command, job_id: str, folder: str | None, anonymiser: Anonymiser
) -> list[str]:
    arguments = [job_id if word == JOB else word for word in command.argv[1:]]
    try:
        text, ending = await _capture([tools.find(command.argv[0], folder), *arguments], command.lines)
    except Absent:
        return []
    if command.is_wrapped:  # the halves of a name would pass for figures, and those of a key for names
        text = text.replace("\n\t", "")
    if command.vocabulary is None:
        text = anonymiser.figures(text)
    else:
        text = anonymiser.listing(text, command.vocabulary.split())
    return [f"=== {shlex.join(command.argv)} ({anonymiser.figures(ending)})\n{text}"]


async def _capture(argv: Sequence[str], most_lines: int | None) -> tuple[str, str]:
    """What the tool printed, even if it then hung, and how it ended."""
    stream, lines, size = tools.Stream(argv, Notes()), list[str](), 0
    give_up = time.monotonic() + COMMAND_SECONDS
    ending = "stopped by perfmon"
    try:
        await stream.start()
        while len(lines) != most_lines and size < MOST_CHARACTERS and time.monotonic() < give_up:
            line = await stream.line(give_up - time.monotonic())
            if line is not None:
                lines.append(line)
                size += len(line) + 1
    except tools.Ended as end:
        ending = children.how_it_ended(end.status)
    except Failed as error:
        ending = str(error)
    finally:
        stream.close()
    return "\n".join(lines), ending
