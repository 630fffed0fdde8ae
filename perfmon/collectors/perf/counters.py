"""Hardware counters of a process and what it goes on to start, through `perf stat`."""

import asyncio
import os
import shutil

from perfmon.collectors.base import Failed
from perfmon.collectors.system import children
from perfmon.parsers import perf

EVENTS = ("cycles", "instructions", "cache-misses", "page-faults", "context-switches")
PATIENCE_SECONDS = 2.0


class Counters:
    """perf attaches from the side, so that it is not the process's parent and cannot harm it."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self._perf: asyncio.subprocess.Process | None = None

    async def attach(self, pid: int) -> None:
        """Returns when perf is counting, or has given up."""
        if (tool := shutil.which("perf")) is None:
            self.problem = "no perf on the PATH: install linux-perf (or perf)"
            return
        # perf counts for as long as its own command runs, and starts it when the counters are open.
        argv = [tool, "stat", "-x,", "-e", ",".join(EVENTS), "-p", str(pid), "--", "cat"]
        try:
            child = await children.spawn(
                argv, stdin=asyncio.subprocess.PIPE, env=os.environ | {"LC_ALL": "C"}
            )
        except Failed as error:
            self.problem = str(error)
            return
        assert child.stdin and child.stdout
        child.stdin.write(b"\n")
        try:
            await asyncio.wait_for(child.stdout.readline(), PATIENCE_SECONDS)
            self._perf = child
        except asyncio.TimeoutError:
            children.end(child)
            self.problem = f"perf did not start in {PATIENCE_SECONDS:g} s"

    async def finish(self) -> dict[str, float | None] | None:
        if (child := self._perf) is None:
            return None
        assert child.stdin
        child.stdin.close()
        try:
            _, errors = await asyncio.wait_for(child.communicate(), PATIENCE_SECONDS)
        except asyncio.TimeoutError:
            errors = b"it did not answer"
        finally:
            children.end(child)
        text = errors.decode(errors="replace")
        counts = perf.parse_counts(text)
        self.problem = None if counts else perf.complaint(text)
        return counts or None
