"""Runs a feed with no screen, until it ends, its time is up or a signal comes."""

import asyncio
import signal
from collections.abc import Callable

from perfmon.cli.signals import on_stop_signal
from perfmon.feeds.live import Live, run_feed
from perfmon.samples import Sample

LAST_RESORT_SECONDS = 10


def follow(live: Live, take: Callable[[Sample], bool]) -> str | None:
    """`take` returns True when it has had enough. The result is why the feed ended, if it did."""
    stopping = asyncio.Event()
    signalled = False

    def stop() -> None:
        nonlocal signalled
        signalled = True
        signal.alarm(LAST_RESORT_SECONDS)  # the loop may be stuck writing to a pipe that nobody reads
        try:
            asyncio.get_running_loop().call_soon_threadsafe(stopping.set)
        except RuntimeError:  # the loop has yet to start, or has ended
            stopping.set()

    try:
        with on_stop_signal(stop):
            return asyncio.run(run_feed(live, take, stopping))
    finally:
        if signalled:
            signal.alarm(0)
