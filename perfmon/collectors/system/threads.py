"""Calls that may hang for good, kept off the event loop and out of the way of exit."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from perfmon.collectors.base import Failed

T = TypeVar("T")


class DaemonThread:
    """Runs one call at a time. Unlike an executor's threads, it is not joined at exit."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = queue.SimpleQueue()
        self._started = False
        self.busy = False

    async def call(self, function: Callable[[], T]) -> T:
        if self.busy:
            raise Failed("an earlier call has still not returned")
        if not self._started:
            threading.Thread(target=self._serve, daemon=True).start()
            self._started = True
        self.busy = True
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put((function, future))
        return await future

    def _serve(self) -> None:
        while True:
            function, future = self._calls.get()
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
