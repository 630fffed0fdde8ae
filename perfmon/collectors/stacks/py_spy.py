"""Runs py-spy, never pausing the process and never asking for its variables."""

import asyncio
import os
import shutil
import signal
import sysconfig
from collections.abc import Callable

from perfmon.collectors.base import Failed
from perfmon.collectors.system import children, procfs
from perfmon.parsers.py_spy import parse_dump, parse_recording
from perfmon.samples.stacks import ProcessStacks

PATIENCE_SECONDS = 10.0  # it first reads the interpreter's symbols, perhaps from a shared file system
NOT_INSTALLED = "py-spy is not installed: pip install py-spy, beside perfmon"
ENDED = "the process has ended"
YAMA_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
_YAMA_FOR_GOOD = 3  # this setting cannot be lowered


def find() -> str | None:
    """The one that was installed with perfmon comes first, as an older one may not know the job's Python."""
    return shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")


def why_refused(pid: int) -> str:
    """One line: why, and what would allow it."""
    if procfs.owner(pid) != os.getuid() and os.getuid() != 0:
        return "the process is another user's: run perfmon as its owner, or as root"
    scope = procfs.read_int(YAMA_SCOPE)
    if scope == _YAMA_FOR_GOOD:
        return "kernel.yama.ptrace_scope is 3, which only a reboot with another setting undoes"
    if scope and os.getuid() != 0:
        return f"kernel.yama.ptrace_scope is {scope}: have it set to 0, or run perfmon as root"
    return "reading a process's memory is refused here: a container needs --cap-add SYS_PTRACE"


async def dump(pid: int) -> ProcessStacks:
    """One sample of each thread."""
    stacks = await _run(pid, ["dump", "--json"], parse_dump)
    if stacks.problem and stacks.problem.startswith("py-spy could not"):  # a stack changed under it
        stacks = await _run(pid, ["dump", "--json"], parse_dump)
    return stacks


async def record(pid: int, hertz: int, seconds: float) -> ProcessStacks:
    """Samples of each thread, asleep or not."""
    options = ["record", "--idle", f"--rate={hertz}", "--format=speedscope", "--output=/dev/stdout"]
    return await _run(pid, options, parse_recording, seconds)


async def _run(
    pid: int, options: list[str], parse: Callable[[int, str], ProcessStacks], seconds: float = 0.0
) -> ProcessStacks:
    program = find()
    if not program:
        return ProcessStacks(pid, problem=NOT_INSTALLED)
    argv = [program, *options, "--nonblocking", "--full-filenames", f"--pid={pid}"]
    try:
        output = await asyncio.wait_for(_output(argv, seconds), seconds + PATIENCE_SECONDS)
    except asyncio.TimeoutError:
        return ProcessStacks(pid, problem=f"py-spy gave no answer in {PATIENCE_SECONDS:g} s")
    except Failed as error:
        return ProcessStacks(pid, problem=str(error))
    try:
        return parse(pid, output.stdout)
    except ValueError:
        return ProcessStacks(pid, problem=_explain(pid, output))


async def _output(argv: list[str], seconds: float) -> children.Output:
    """A recording is ended by the clock. py-spy's own --duration counts samples, at random intervals."""
    child = await children.spawn(argv)
    timer = None
    if seconds:
        timer = asyncio.get_running_loop().call_later(seconds, children.end, child, signal.SIGINT)
    try:
        stdout, stderr = await child.communicate()
    finally:
        if timer:
            timer.cancel()
        children.end(child)
    return children.Output(
        await child.wait(), stdout.decode(errors="replace"), stderr.decode(errors="replace")
    )


def _explain(pid: int, output: children.Output) -> str:
    stat = procfs.stat(pid)
    if not stat or not stat.is_user_process:
        return ENDED
    said = output.stderr.strip().lower()
    if "permission" in said or "not permitted" in said:
        return why_refused(pid)
    if "python version" in said:
        return "the process is not Python, or of a version that this py-spy does not know"
    reason = output.stderr.strip().partition("\n")[0][:200] or output.complaint()
    return f"py-spy could not read the process: {reason.removeprefix('Error: ')}"
