"""Runs a live feed on a thread and an event loop of its own, so that the caller needs neither."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from perfmon.feeds.live import Live, run_feed
from perfmon.samples import Sample

T = TypeVar("T")

WATCHER_SECONDS = 0.5  # one that takes longer waits for a child of the caller's own


class FeedThread(Generic[T]):
    """`take` runs on that thread, may `offer` results, and returns True when it has had enough."""

    def __init__(self, live: Live, take: Callable[[Sample], bool]) -> None:
        self.ending: str | None = None  # why the feed ended, if it did
        self._live, self._take = live, take
        self._changed = threading.Condition()
        self._newest: T | None = None
        self._finished = False
        self._failure: Exception | None = None
        self._stopping = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop_wanted = False
        self._thread = threading.Thread(target=self._run, name="perfmon", daemon=True)

    def __enter__(self) -> "FeedThread[T]":
        try:
            self._thread.start()
        except KeyboardInterrupt:  # it waits for the thread, which then runs all the same
            self._stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def _stop(self) -> None:
        self._stop_wanted = True
        if self._loop:
            with contextlib.suppress(RuntimeError):  # it has already closed
                self._loop.call_soon_threadsafe(self._stopping.set)
        # The garbage collector may close a forgotten generator on any thread, and at exit.
        if self._thread is threading.current_thread() or sys.is_finalizing():
            return
        if self._thread.is_alive():
            self._thread.join()

    def offer(self, result: T) -> None:
        """It replaces one that was not fetched, so a slow reader neither falls behind nor fills memory."""
        with self._changed:
            self._newest = result
            self._changed.notify()

    def fetch(self) -> T | None:
        """Wait for the next result. None means that the feed has ended. Raises what the feed raised."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest is not None or self._finished)
            result, self._newest = self._newest, None
        if result is None and self._failure:
            raise self._failure
        return result

    def _run(self) -> None:
        earlier = set(threading.enumerate())
        try:
            asyncio.run(self._follow())
        except Exception as error:
            self._failure = error
        finally:
            _join_child_watchers(earlier)
            with self._changed:
                self._finished = True
                self._changed.notify()

    async def _follow(self) -> None:
        self._loop = asyncio.get_running_loop()
        if not self._stop_wanted:
            self.ending = await run_feed(self._live, self._take, self._stopping)


def _join_child_watchers(earlier: set[threading.Thread]) -> None:
    """Before Python 3.12, asyncio waits for each child on a thread that outlives the child by a moment."""
    for thread in set(threading.enumerate()) - earlier:
        if "waitpid-" in thread.name and thread.is_alive():
            thread.join(WATCHER_SECONDS)
