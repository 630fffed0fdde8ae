"""A slow lookup that a fast collector draws on without waiting for it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from perfmon.collectors.base import Absent, Failed

T = TypeVar("T")

DEADLINE_SECONDS = 10.0
NOT_READ_YET = "not read yet"

log = logging.getLogger(__name__)


class Background(Generic[T]):
    """Runs only while it is asked for, and at most once in `every` seconds."""

    def __init__(self, look_up: Callable[[], Awaitable[T]], every: float) -> None:
        self.problem = NOT_READ_YET  # why there is no value
        self._look_up, self._every = look_up, every
        self._value: T | None = None
        self._task: asyncio.Task[None] | None = None
        self._due = 0.0

    @property
    def is_pending(self) -> bool:
        """Whether the first lookup has yet to end."""
        return self._value is None and self.problem == NOT_READ_YET

    async def latest(self, first_wait: float = 0.0) -> T | None:
        """The last result, or None after a failure. Only the first call waits, that long at most."""
        first = self._task is None
        if self._task is None or (self._task.done() and time.monotonic() >= self._due):
            self._due = time.monotonic() + self._every
            self._task = asyncio.create_task(self._refresh())
        if first and first_wait:
            await asyncio.wait([self._task], timeout=first_wait)
        return self._value

    async def _refresh(self) -> None:
        try:
            self._value = await asyncio.wait_for(self._look_up(), DEADLINE_SECONDS)
        except asyncio.TimeoutError:
            self._value, self.problem = None, f"no answer in {DEADLINE_SECONDS:g} s"
        except (Absent, Failed) as error:
            self._value, self.problem = None, str(error)
        except Exception as error:  # nothing awaits this task, so the last value would stand for good
            problem = f"{type(error).__name__}: {error}"
            if problem != self.problem:
                log.exception("a lookup raised an exception")
            self._value, self.problem = None, problem

    def close(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._value = None
