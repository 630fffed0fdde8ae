"""Follows every node of a Slurm job through one long step that overlaps the job's own."""

import asyncio
import contextlib
import os
import re
from dataclasses import replace

from perfmon.collectors.base import Failed, Settings
from perfmon.collectors.slurm.job import ON_ITS_NODES, ask_controller
from perfmon.collectors.system import children
from perfmon.errors import PerfmonError
from perfmon.feeds import wire
from perfmon.feeds.links import Links, agent_script, not_installed, run_carrier
from perfmon.parsers.hostlist import expand_hostlist
from perfmon.parsers.slurm import Allocation, parse_version
from perfmon.samples import Sink

START_SECONDS = 90.0  # Python starts slowly from a busy shared file system
SETTLE_SECONDS = 1.0  # a step may end a moment before the controller knows that its job has
OVERLAP_VERSION = (22, 5)  # before it, --overlap shares only CPUs, and a step keeps its GPUs and memory
VERSION_SECONDS = 10.0
NAMED_NODES = 8  # a message names no more
OPTIONS = (
    "--overlap",  # without it, this step would wait for the job's steps, or they for it
    "--ntasks-per-node=1",
    "--mem=0",
    "--cpu-bind=none",
    "--mpi=none",
    "--job-name=perfmon",
    "--chdir=/",
    "--export=ALL",
    "--label",
    "--input=all",
    "--no-kill",  # this and the next two let the other nodes go on when one fails
    "--kill-on-bad-exit=0",
    "--wait=0",
)
# Every other variable of Slurm's describes a step that perfmon may be inside, and srun would obey it.
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK")
_TASK_ENDED = re.compile(r"srun: error: (\S+): tasks? [0-9,-]+: (.+)")


async def follow_job(job_id: str, settings: Settings, sink: Sink) -> str | None:
    """Runs until the job ends, and then returns a line that says so."""
    job = await _find_running(job_id)
    await _check_version(job)
    links = Links(job.nodes, settings, sink)
    steps = [_Step(job, nodes, options, links) for nodes, options in _plan_steps(job)]
    ticks = asyncio.create_task(links.tick())
    running = [asyncio.create_task(step.run()) for step in steps]
    try:
        _, unfinished = await asyncio.wait(running, timeout=START_SECONDS)
        if unfinished and not links.heard:
            raise PerfmonError(
                f"no node of job {job_id} answered in {START_SECONDS:g} s: {steps[0].reason()}"
            )
        await asyncio.wait(running)
        for task in running:
            task.result()
        state = await _final_state(job, steps[0])
    finally:
        for task in (ticks, *running):
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if state:
        return f"job {job_id} has ended" + ("" if state.startswith("COMPLET") else f" ({_words(state)})")
    if links.heard:
        raise PerfmonError(f"job {job_id} still runs, but perfmon's step in it ended: {steps[0].reason()}")
    raise PerfmonError(f"cannot follow job {job_id}: {steps[0].reason()}")


async def _check_version(job: Allocation) -> None:
    """If srun does not tell its version, the step's own failure will say more than this could."""
    try:
        output = await asyncio.wait_for(children.run(["srun", "--version"]), VERSION_SECONDS)
    except (Failed, asyncio.TimeoutError):
        return
    version = parse_version(output.stdout)
    if version is None or version >= OVERLAP_VERSION:
        return
    hosts = ",".join(job.nodes) if len(job.nodes) <= NAMED_NODES else f'"$(squeue -h -j {job.id} -o %N)"'
    raise PerfmonError(
        f"under Slurm {version[0]}.{version[1]:02}, perfmon's step could keep job {job.id} from its GPUs "
        f"(--job needs 22.05): use --hosts {hosts}"
    )


def _plan_steps(job: Allocation) -> list[tuple[list[str], list[str]]]:
    """The nodes and the GPU option of each step. There is one step unless the nodes' GPU counts differ.

    A step must ask for GPUs by number, or a job's --gpus or --gpus-per-task leaves it one on each node.
    Slurm refuses a --gres above the job's smallest count, and spreads --gpus unevenly over several nodes.
    """
    given = {node: share.gpu_count for share in job.shares for node in share.nodes}
    counts = {node: given.get(node, 0) for node in job.nodes}
    least = min(counts.values())
    shared = [node for node, count in counts.items() if count == least]
    own = [([node], [f"--gpus={count}"]) for node, count in counts.items() if count > least]
    return [(shared, [f"--gres=gpu:{least}"] if least else []), *own]


async def _find_running(job_id: str) -> Allocation:
    if not re.fullmatch(r"[0-9]{1,10}([_+][0-9]{1,10})?", job_id):
        raise PerfmonError(f"'{job_id[:40]}' is not a Slurm job id, such as 48211 or 48211_3")
    try:
        found = await ask_controller(job_id)
    except Failed as error:
        raise PerfmonError(f"cannot ask Slurm about job {job_id}: {error}") from error
    if not found:
        raise PerfmonError(f"Slurm knows no job {job_id}: the id is wrong, or the job ended a while ago")
    running = [job for job in found if job.state == "RUNNING"]
    exact = [job for job in running if job.id == job_id]
    if len(running) > 1 and not exact and running[0].array_id:
        raise PerfmonError(f"job {job_id} is an array: name one of its tasks, such as {running[0].array_id}")
    job = (exact or running or found)[0]
    if job.uid is not None and os.getuid() not in (0, job.uid):
        raise PerfmonError(f"job {job_id} belongs to {job.user}, and Slurm lets you join only your own")
    if job.state == "PENDING":
        raise PerfmonError(f"job {job_id} is pending" + (f" ({job.reason})" if job.reason else ""))
    if job.state not in ON_ITS_NODES:
        raise PerfmonError(f"job {job_id} has already ended ({_words(job.state)})")
    if job.state != "RUNNING" or not job.nodes:
        raise PerfmonError(f"job {job_id} is not running just now ({_words(job.state)})")
    return job


async def _final_state(job: Allocation, step: "_Step") -> str | None:
    """None if the job still runs."""
    for pause in (0.0, SETTLE_SECONDS):
        await asyncio.sleep(pause)
        try:
            states = [found.state for found in await ask_controller(job.id) if found.id == job.id]
        except Failed as error:
            raise PerfmonError(f"lost job {job.id}: {step.reason()}; {error}") from error
        if not states or states[0] not in ON_ITS_NODES:
            return states[0].replace("PENDING", "REQUEUED") if states else "COMPLETED"
    return None


def _words(state: str) -> str:
    return state.lower().replace("_", " ")


class _Step:
    """Runs srun, which puts a task's number before each of the task's lines."""

    def __init__(self, job: Allocation, nodes: list[str], options: list[str], links: Links) -> None:
        self._job, self._links = job, links
        self._options = [f"--jobid={job.id}", f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", *OPTIONS]
        self._options += options
        if len(nodes) < len(job.nodes):
            self._options.append(f"--nodelist={','.join(nodes)}")
        self._nodes = dict(enumerate(nodes))
        self._unframers = {task: wire.Unframer() for task in self._nodes}
        self._heard: set[int] = set()
        self._complaint: str | None = None  # srun's own first error
        self._failure: str | None = None  # the first node's

    async def run(self) -> None:
        settings = self._links.settings
        variables = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_KEPT_VARIABLES) or not name.startswith(("SLURM", "SRUN_"))
        }
        status = wire.ABANDONED_STATUS
        while status == wire.ABANDONED_STATUS:  # the viewer was suspended for long, and is back
            self._complaint = self._failure = None
            script = agent_script(replace(settings, job=self._job.id))
            argv = ["srun", *self._options, "/bin/sh", "-c", script]
            status = await run_carrier(argv, settings, self._take, variables)
        for task in self._nodes.keys() - self._heard:
            self._links.fail(self._nodes[task], self._unframers[task].complaint or self.reason())

    def reason(self) -> str:
        said = (
            f"{self._nodes[task]}: {each.complaint}"
            for task, each in self._unframers.items()
            if each.complaint
        )
        return self._failure or next(said, None) or self._complaint or "srun gave no reason"

    def _take(self, line: bytes) -> None:
        label, _, rest = line.partition(b": ")
        task = int(label) if len(label) < 8 and label.strip().isdigit() else -1
        if task not in self._unframers:
            self._take_from_srun(line.decode(errors="replace").strip()[:2000])
        elif samples := self._unframers[task].take(rest):
            if task not in self._heard and samples[0].node in self._job.nodes:
                self._nodes[task] = samples[0].node  # Slurm need not number tasks in the list's order
            self._heard.add(task)
            self._unframers[task].complaint = None
            self._links.deliver(self._nodes[task], samples)

    def _take_from_srun(self, line: str) -> None:
        if line and "error" not in (self._complaint or ""):
            self._complaint = line[:200]
        if not (match := _TASK_ENDED.fullmatch(line)):
            return
        with contextlib.suppress(ValueError):
            ended = set(expand_hostlist(match[1]))
            for task, node in self._nodes.items():
                if node in ended:
                    # srun may tell of the exit before the task's own last words arrive.
                    missing = not_installed() if match[2].endswith("exit code 127") else None
                    reason = self._unframers[task].complaint or missing or f"its perfmon ended: {match[2]}"
                    self._failure = self._failure or f"{node}: {reason}"
                    self._links.fail(node, reason)
