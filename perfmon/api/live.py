"""`perfmon.snapshot` and `perfmon.watch`."""

import math
from collections.abc import Generator, Iterable
from numbers import Integral

from perfmon.api import arguments
from perfmon.api.feed_thread import FeedThread
from perfmon.api.frames import LiveFrames
from perfmon.collectors.base import Settings
from perfmon.errors import PerfmonError
from perfmon.feeds.live import MAX_INTERVAL, MIN_INTERVAL, Live, open_live
from perfmon.model.snapshot import Snapshot
from perfmon.samples import Sample


def snapshot(
    *,
    interval: float = 1.0,
    duration: float | None = None,
    pid: int | Iterable[int] | None = None,
    user: str | None = None,
    everyone: bool = False,
    job: int | str | None = None,
    hosts: str | Iterable[str] | None = None,
    mpi: bool = False,
    gpm: bool = True,
    stacks: bool = True,
) -> Snapshot:
    """Watch until there is a verdict, or for `duration` seconds, as `perfmon --once --json` does.

    The keywords are those of `watch`. Raises PerfmonError.
    """
    interval, user = arguments.number("interval", interval), arguments.optional_text("user", user)
    settings = Settings(interval, _pids(pid), user, bool(everyone), gpm=gpm, mpi=mpi, stacks=stacks)
    live = _open(settings, duration, job, hosts)
    frames = LiveFrames(live)

    def take(sample: Sample) -> bool:
        return frames.add(sample) and duration is None and frames.has_verdict()

    feed: FeedThread[Snapshot] = FeedThread(live, take)
    with feed:
        feed.fetch()
    if not frames.count:
        raise PerfmonError(feed.ending or "the time was up before the first reading")
    return frames.monitor.snapshot()


def watch(
    interval: float = 1.0,
    duration: float | None = None,
    *,
    pid: int | Iterable[int] | None = None,
    user: str | None = None,
    everyone: bool = False,
    job: int | str | None = None,
    hosts: str | Iterable[str] | None = None,
    mpi: bool = False,
    gpm: bool = True,
    stacks: bool = True,
) -> Generator[Snapshot, None, None]:
    """Yield a snapshot every `interval` seconds, as `perfmon --json` does. A slow reader gets the newest.

    It ends after `duration` seconds, with the job that it follows, or when the loop is left.

    `pid`, `user` or `everyone` chooses the processes. `job` follows each node of a batch job, and `hosts`
    follows hosts through ssh. `mpi` samples the ranks' time in MPI, and `gpm=False` leaves NVIDIA's GPM
    counters alone. `stacks=False` never reads the job's memory. Raises PerfmonError.
    """
    interval, user = arguments.number("interval", interval), arguments.optional_text("user", user)
    settings = Settings(interval, _pids(pid), user, bool(everyone), gpm=gpm, mpi=mpi, stacks=stacks)
    return _snapshots(_open(settings, duration, job, hosts))


def _snapshots(live: Live) -> Generator[Snapshot, None, None]:
    frames = LiveFrames(live)

    def take(sample: Sample) -> bool:
        if frames.add(sample):
            feed.offer(frames.monitor.snapshot())
        return False

    feed: FeedThread[Snapshot] = FeedThread(live, take)
    with feed:
        yield from iter(feed.fetch, None)
    if frames.count == 1:  # it ran for less than an interval
        yield frames.monitor.snapshot()


def _pids(pid: int | Iterable[int] | None) -> tuple[int, ...]:
    if pid is None:
        return ()
    pids = tuple(pid) if isinstance(pid, Iterable) else (pid,)
    if not pids or not all(type(each) is int and each > 0 for each in pids):
        raise PerfmonError(f"pid must be a process id or several, not {pid!r}")
    return pids


def _open(
    settings: Settings, duration: float | None, job: int | str | None, hosts: str | Iterable[str] | None
) -> Live:
    if not MIN_INTERVAL <= settings.interval <= MAX_INTERVAL:
        raise PerfmonError(f"interval must be from {MIN_INTERVAL:g} to {MAX_INTERVAL:g} seconds")
    duration = arguments.optional_number("duration", duration)
    if duration is not None and not 0 < duration < math.inf:
        raise PerfmonError("duration must be a number of seconds above 0, or None")
    if job is not None and hosts is not None:
        raise PerfmonError("give job or hosts, not both")
    if bool(settings.pids) + bool(settings.user) + settings.everyone > 1:
        raise PerfmonError("give only one of pid, user and everyone")
    if settings.pids and (job is not None or hosts is not None):
        raise PerfmonError("a PID means nothing on other nodes: leave out pid")
    if job is not None and not isinstance(job, Integral | str):
        raise arguments.wrong("job", "a job's id", job)
    listed = arguments.names("hosts", hosts)
    hosts = None if listed is None else ",".join(listed)
    return open_live(settings, duration, None if job is None else str(job), hosts, in_child=True)
