"""Chooses the live feed that the user's options name, and runs it until its reader has had enough."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

from perfmon.collectors.base import Settings
from perfmon.errors import PerfmonError
from perfmon.samples import Feed, Sample

MIN_INTERVAL, MAX_INTERVAL = 0.2, 3600.0
LAST_ROUND_SECONDS = 0.3  # a round that is due just as the time is up still counts


@dataclass(frozen=True)
class Live:
    settings: Settings
    feed: Feed
    remote: bool
    duration: float | None


def open_live(
    settings: Settings, duration: float | None, job: str | None, hosts: str | None, *, in_child: bool = False
) -> Live:
    """The feed of a job's nodes, of some hosts, or else of this node: `in_child`, through an agent."""
    if job is None and hosts is None:
        return Live(settings, _local_feed(settings, in_child), False, duration)
    from perfmon.feeds.remote import follow_hosts, follow_job

    if job is not None:
        return Live(settings, functools.partial(follow_job, job, settings), True, duration)
    return Live(settings, functools.partial(follow_hosts, hosts or "", settings), True, duration)


def _local_feed(settings: Settings, in_child: bool) -> Feed:
    from perfmon.collectors.processes.collector import user_id

    if missing := [pid for pid in settings.pids if not os.path.exists(f"/proc/{pid}")]:
        raise PerfmonError(f"there is no process {missing[0]}")
    if settings.user and user_id(settings.user) is None:
        raise PerfmonError(f"there is no user {settings.user}")
    if in_child:
        from perfmon.feeds.child import sample_node_in_child

        return functools.partial(sample_node_in_child, settings)
    from perfmon.feeds.local import sample_node

    return functools.partial(sample_node, settings)


async def run_feed(live: Live, take: Callable[[Sample], bool], stopping: asyncio.Event) -> str | None:
    """Until `take` returns True, the time is up or `stopping` is set. Returns the feed's own result."""
    failures: list[Exception] = []
    timer: asyncio.TimerHandle | None = None

    def sink(sample: Sample) -> None:
        nonlocal timer
        if live.duration and not timer:  # from the first sample, so that a slow start is not counted
            seconds = live.duration + min(LAST_ROUND_SECONDS, live.settings.interval / 2)
            timer = asyncio.get_running_loop().call_later(seconds, stopping.set)
        try:
            if not stopping.is_set() and take(sample):
                stopping.set()
        except Exception as error:  # a feed may call this from a task that nothing awaits
            failures.append(error)
            stopping.set()

    feeding = asyncio.ensure_future(live.feed(sink))
    feeding.add_done_callback(lambda _: stopping.set())
    await stopping.wait()
    feeding.cancel()
    ending = None
    with contextlib.suppress(asyncio.CancelledError):
        ending = await feeding
    if failures:
        raise failures[0]
    return ending
