"""Calls that may hang for good, kept off the event loop and out of the way of exit."""

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from perfmon.collectors.base import Failed

T = TypeVar("T")

POLL_SECONDS = 0.005

# Each event loop's thread notes here the threads that it has told to end.
_ending = threading.local()


class _Call(NamedTuple):
    function: Callable[[], Any]
    future: "asyncio.Future[Any]"


class DaemonThread:
    """Runs one call at a time. Unlike an executor's threads, it is not joined at exit."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self.busy = False

    async def call(self, function: Callable[[], T]) -> T:
        if self.busy:
            raise Failed("an earlier call has still not returned")
        if self._thread is None:
            self._calls = queue.SimpleQueue()
            self._thread = threading.Thread(target=self._serve, args=(self._calls,), daemon=True)
            self._thread.start()
        self.busy = True
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put(_Call(function, future))
        return await future

    def close(self) -> None:
        """End the thread once its call has returned, without blocking. A later call starts another."""
        if self._thread:
            self._calls.put(None)
            expect_end(self._thread)
        self._thread = None

    def _serve(self, calls: "queue.SimpleQueue[_Call | None]") -> None:
        for function, future in iter(calls.get, None):
            result, error = None, None
            try:
                result = function()
            except Exception as caught:
                error = caught
            self.busy = False
            with contextlib.suppress(RuntimeError):  # the loop closed while the call hung
                future.get_loop().call_soon_threadsafe(_settle, future, result, error)


def _settle(future: "asyncio.Future[Any]", result: object, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


def expect_end(thread: threading.Thread) -> None:
    """Have `all_ended` wait for a thread that has been told to end. Call it on the event loop."""
    _ending.threads = [*_still_running(), thread]


async def all_ended(seconds: float) -> bool:
    """Wait for the threads that were told to end. False if one is still stuck in its call."""
    give_up = time.monotonic() + seconds
    while _still_running() and time.monotonic() < give_up:
        await asyncio.sleep(POLL_SECONDS)
    stuck = _still_running()
    _ending.threads = []
    return not stuck


def _still_running() -> list[threading.Thread]:
    return [thread for thread in getattr(_ending, "threads", ()) if thread.is_alive()]
