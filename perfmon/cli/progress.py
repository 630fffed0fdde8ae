"""A progress bar on standard error, for work that turns out to take a while."""

import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from perfmon.recording.source import Source
from perfmon.samples import Sample

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_SECONDS = 1.0
LONG_SOURCE_SECONDS = 600  # a source that spans this much gets its bar at once
STEPS = 200


class ProgressBar:
    """Around a block of work. It shows only on a terminal, and is gone when the block ends."""

    def __init__(self, label: str = "Reading", *, wanted: bool = True) -> None:
        self._label = label
        self._is_wanted = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._timer = threading.Timer(PATIENCE_SECONDS, self._show)
        self._lock = threading.Lock()
        self._progress: Progress | None = None
        self._fraction: float | None = None  # None: the work cannot tell how far it is

    def __enter__(self) -> "ProgressBar":
        if self._is_wanted:
            self._timer.daemon = True
            self._timer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._timer.cancel()
        with self._lock:
            self._is_wanted = False
            if self._progress:
                self._progress.stop()

    def track(self, source: Source) -> Iterator[Sample]:
        """The source's samples, with the bar following their times."""
        if not self._is_wanted:
            yield from source.samples()
            return
        first, last = source.span()
        if last - first >= LONG_SOURCE_SECONDS:
            self._show()
        due = first
        for sample in source.samples():
            if due <= sample.time < last:
                self.advance_to((sample.time - first) / (last - first))
                due = sample.time + (last - first) / STEPS
            yield sample
        self.advance_to(1.0)

    def advance_to(self, fraction: float) -> None:
        with self._lock:
            self._fraction = fraction
            if self._progress:
                self._progress.update(self._progress.task_ids[0], total=1.0, completed=fraction)

    def _show(self) -> None:
        from rich.console import Console  # slow to import, and short work never needs it
        from rich.progress import Progress

        with self._lock:
            if self._progress or not self._is_wanted:
                return
            console = Console(stderr=True)
            self._progress = Progress(
                console=console,
                transient=console.is_interactive,
                redirect_stdout=False,
                refresh_per_second=4,
            )
            total = None if self._fraction is None else 1.0
            self._progress.add_task(self._label, total=total)
            self._progress.start()
