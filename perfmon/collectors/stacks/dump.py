"""A process's Python stack, through py-spy, without pausing it."""

import asyncio
import os

from perfmon.collectors.base import Failed
from perfmon.collectors.stacks import py_spy
from perfmon.collectors.system import children, procfs

DEADLINE_SECONDS = 10.0


def describe_py_spy() -> str:
    path = py_spy.find()
    return f"ok      {path}" if path else f"absent  {py_spy.NOT_INSTALLED}"


def explain_refusal(pid: int) -> str:
    scope = procfs.read_int("/proc/sys/kernel/yama/ptrace_scope")
    if procfs.owner(pid) != os.getuid():
        return "The process is another user's, and only its owner or root may read its memory."
    if scope:
        return (
            f"This kernel has kernel.yama.ptrace_scope={scope}, so a process may not read another's memory. "
            "An administrator can set it to 0; or start the job under `py-spy record`."
        )
    return "The system refuses to let one process read another's memory. A container needs SYS_PTRACE for it."


async def python_stack(pid: int) -> str:
    """The stack, or a sentence that says why there is none."""
    path = py_spy.find()
    if not path:
        return py_spy.NOT_INSTALLED
    if not procfs.stat(pid):
        return f"Process {pid} has ended."
    try:
        result = await asyncio.wait_for(
            children.run([path, "dump", "--nonblocking", "--pid", str(pid)]), DEADLINE_SECONDS
        )
    except asyncio.TimeoutError:
        return f"py-spy gave no answer in {DEADLINE_SECONDS:g} s."
    except Failed as error:
        return str(error)
    if result.status == 0:
        return result.stdout
    if "permission" in result.stderr.lower() or "not permitted" in result.stderr.lower():
        return f"py-spy was refused. {explain_refusal(pid)}"
    reason = next(iter(result.stderr.strip().splitlines()), result.complaint())
    return f"py-spy could not read process {pid}, which may not be Python: {reason}"
