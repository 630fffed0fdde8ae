"""Runs a feed with no screen, until it ends, its time is up or a signal comes."""

import asyncio
import contextlib
import signal
from collections.abc import Callable

from perfmon.cli.options import Live
from perfmon.samples import Sample

LAST_RESORT_SECONDS = 10


def follow(live: Live, take: Callable[[Sample], bool]) -> str | None:
    """`take` returns True when it has had enough. The result is why the feed ended, if it did."""
    return asyncio.run(_follow(live, take))


async def _follow(live: Live, take: Callable[[Sample], bool]) -> str | None:
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    failures: list[Exception] = []

    def sink(sample: Sample) -> None:
        try:
            if not stopping.is_set() and take(sample):
                stopping.set()
        except Exception as error:  # or the scheduler would blame the collector
            failures.append(error)
            stopping.set()

    def on_signal(number: int, frame: object) -> None:
        signal.alarm(LAST_RESORT_SECONDS)  # the loop may be stuck writing to a pipe that nobody reads
        loop.call_soon_threadsafe(stopping.set)

    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)}
    for number, handler in before.items():
        if number != signal.SIGHUP or handler != signal.SIG_IGN:  # nohup means what it says
            signal.signal(number, on_signal)
    feeding = asyncio.ensure_future(live.feed(sink))
    feeding.add_done_callback(lambda _: stopping.set())
    if live.duration:
        loop.call_later(live.duration + min(0.3, live.settings.interval / 2), stopping.set)
    await stopping.wait()
    feeding.cancel()
    ending = None
    with contextlib.suppress(asyncio.CancelledError):
        ending = await feeding
    for number in before:
        signal.signal(number, signal.SIG_IGN)  # what is left is to close the recording
    if failures:
        raise failures[0]
    return ending
