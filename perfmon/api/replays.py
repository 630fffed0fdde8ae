"""`perfmon.replay`."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

from perfmon.api import arguments
from perfmon.api.files import File, as_paths, refusing_bad_input
from perfmon.errors import PerfmonError
from perfmon.feeds.files import open_source
from perfmon.model.snapshot import Snapshot
from perfmon.moments import find_moment
from perfmon.monitor import Monitor
from perfmon.recording.source import Source
from perfmon.samples import GAP_SOURCE, NOTE_SOURCE


def replay(
    *files: File | Iterable[File], start: float | str | None = None, columns: Sequence[str] | None = None
) -> Generator[Snapshot, None, None]:
    """Yield each snapshot of recordings or vendors' logs, unpaced, as `perfmon replay --json` does.

    Several files are merged by time. `start` is a number of seconds into them, or a time such as "5m" or
    "2026-12-25T14:02". `columns` names those of a CSV log, as `--columns` does. A damaged stretch or a
    skipped line gives a warning, and a file that cannot be read a PerfmonError.
    """
    start, columns = arguments.moment("start", start), arguments.names("columns", columns)
    with refusing_bad_input():
        source = open_source(as_paths(files), columns, lazily=start is None)
        return _snapshots(source, _position(source, start))


def _position(source: Source, start: str | None) -> float | None:
    if start is None:
        return None
    try:
        return find_moment(start, *source.span())
    except ValueError as error:
        raise PerfmonError(f"start: {error}") from error


def _snapshots(source: Source, start: float | None) -> Generator[Snapshot, None, None]:
    monitor = Monitor()
    with refusing_bad_input():
        for _ in fold(source, monitor, start, _warn):
            yield monitor.snapshot()


def _warn(message: str) -> None:
    warnings.warn(f"perfmon: {message}", stacklevel=4)  # at the caller's loop


def fold(
    source: Source, monitor: Monitor, start: float | None, tell: Callable[[str], None]
) -> Iterator[float]:
    """Give `monitor` each sample. Yields the time whenever a snapshot is due, from `start` on."""
    for sample in source.samples():
        if sample.source in (GAP_SOURCE, NOTE_SOURCE) and sample.message:
            tell(sample.message)
        if monitor.add(sample) and monitor.now >= (start or 0.0):
            yield monitor.now
