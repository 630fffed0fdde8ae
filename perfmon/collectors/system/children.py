"""Child processes that never touch the terminal and never outlive perfmon."""

import asyncio
import contextlib
import ctypes
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perfmon.collectors.base import Failed
from perfmon.parsers.values import without_colours

PR_SET_PDEATHSIG = 1
LINE_LIMIT = 1 << 20
_reapers: set[asyncio.Task[None]] = set()  # the loop itself holds tasks only weakly
_prctl = ctypes.CDLL(None).prctl


async def spawn(
    argv: Sequence[str], *, orphan_signal: int = signal.SIGKILL, **options: Any
) -> asyncio.subprocess.Process:
    """Start `argv` in its own session, with piped output unless `options` say otherwise.

    The kernel sends it `orphan_signal` when the calling thread ends, even by SIGKILL.
    """
    parent = os.getpid()

    def die_with_parent() -> None:
        _prctl(PR_SET_PDEATHSIG, int(orphan_signal))
        if os.getppid() != parent:
            os._exit(1)

    pipes: dict[str, Any] = {
        "stdin": asyncio.subprocess.DEVNULL,
        "stdout": asyncio.subprocess.PIPE,
        "stderr": asyncio.subprocess.PIPE,
    }
    try:
        child = await asyncio.create_subprocess_exec(
            *argv, preexec_fn=die_with_parent, start_new_session=True, limit=LINE_LIMIT, **pipes | options
        )
    except OSError as error:
        raise Failed(f"cannot run {argv[0]}: {error.strerror}") from error
    reaper = asyncio.create_task(_reap(child, orphan_signal))
    _reapers.add(reaper)
    reaper.add_done_callback(_reapers.discard)
    return child


async def _reap(child: asyncio.subprocess.Process, last_signal: int) -> None:
    """Keeps the loop open at exit until a killed child is gone, or asyncio complains on stderr."""
    try:
        await child.wait()
    except asyncio.CancelledError:
        end(child, last_signal)
        with contextlib.suppress(asyncio.TimeoutError):  # it may be stuck in its driver
            await asyncio.wait_for(child.wait(), 1)


def end(child: asyncio.subprocess.Process, signal_number: int = signal.SIGKILL) -> None:
    """Signal a child from `spawn`, and whatever it started."""
    if child.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal_number)


def how_it_ended(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    stderr: str

    def complaint(self) -> str:
        """The line most likely to say what went wrong."""
        lines = self.stderr.strip().splitlines()[-1:] or self.stdout.strip().splitlines()[:1]
        return lines[0].strip()[:200] if lines else f"it {how_it_ended(self.status)} and printed nothing"


async def run(argv: Sequence[str], **options: Any) -> Output:
    """Run a tool to its end, and drop any colours from its output. Cancelling the call kills it."""
    child = await spawn(argv, **options)
    try:
        stdout, stderr = await child.communicate()
    finally:
        end(child)
    texts = (without_colours(data.decode(errors="replace")) for data in (stdout, stderr))
    return Output(await child.wait(), *texts)
