"""Reads several devices on one thread, yet lets no device that hangs hold up the others."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from perfmon.collectors.system.threads import DaemonThread

D = TypeVar("D")
T = TypeVar("T")

# A device is hung after two such waits in a row. One could be perfmon itself being suspended.
PATIENCE_SECONDS = 0.5


class Sweeper(Generic[D]):
    """A call that hangs keeps its thread, and its device is left alone until the call returns."""

    def __init__(self) -> None:
        self._threads: list[DaemonThread] = []
        self._in_call: set[D] = set()

    async def sweep(self, devices: Iterable[D], read: Callable[[D], T]) -> dict[D, T]:
        """Each device's reading. A device that is missing from the result has hung."""
        waiting = deque(device for device in devices if device not in self._in_call)
        results: dict[D, T] = {}

        def work() -> None:
            while True:
                try:
                    device = waiting.popleft()
                except IndexError:
                    return
                self._in_call.add(device)
                try:
                    results[device] = read(device)
                finally:
                    self._in_call.discard(device)

        if waiting:
            await self._run(work, 1, results.__len__)
        if waiting:  # the rest go side by side, since a sick driver may hang on all of them
            await self._run(work, len(waiting), results.__len__)
        return dict(results)

    def close(self) -> None:
        """End the threads, without blocking. A later sweep starts others."""
        for thread in self._threads:
            thread.close()

    async def _run(self, work: Callable[[], None], threads: int, progress: Callable[[], int]) -> None:
        free = [thread for thread in self._threads if not thread.busy]
        extra = [DaemonThread() for _ in range(threads - len(free))]
        self._threads += extra
        tasks = {asyncio.ensure_future(thread.call(work)) for thread in (free + extra)[:threads]}
        try:
            fruitless_waits = 0
            while tasks and fruitless_waits < 2:
                before = progress()
                done, tasks = await asyncio.wait(tasks, timeout=PATIENCE_SECONDS)
                fruitless_waits = fruitless_waits + 1 if progress() == before else 0
                for task in done:
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
