"""Keeps the screen answering while it follows more nodes than can be judged between two keys."""

import asyncio
import contextlib
import gc
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NoReturn

from msgspec.structs import replace

from perfmon.model.snapshot import Snapshot, VerdictState
from perfmon.monitor import Monitor
from perfmon.recording import lines
from perfmon.samples import Sample, Sink, Tick

SLICE_SECONDS = 0.003  # of folding, between looks at the keyboard; a key takes several turns of the loop
CALM_SECONDS = 5.0  # a view of all nodes may be this old while nothing is amiss
MOST_WAITING = 60_000  # samples: about twenty seconds' worth
SWITCH_SECONDS = 0.0005  # how soon the thread that judges gives way; Python's own 5 ms add up over a key
# Python would scan every node's state for cycles, which it has none of, several times a minute.
GC_THRESHOLDS = (5000, 10, 1000)


class Overview:
    """A snapshot of many nodes takes long, so it is taken at most once for each tick, and not for each key.

    While every node stays healthy, only the wanted node's view is renewed at each tick.
    """

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._taken_of: tuple[Monitor, bool] | None = None  # and whether it has the ranks
        self._taken_at = 0.0
        self._listed: tuple[str, float] | None = None  # the node whose processes it holds, as of when
        self._wanted_node = ""
        self._wants_ranks = False

    def want(self, node: str, ranks: bool) -> None:
        self._wanted_node, self._wants_ranks = node, ranks

    def update(self, monitor: Monitor) -> None:
        node, ranks = self._wanted_node, self._wants_ranks
        if self._taken_of == (monitor, ranks) and self._still_holds(monitor):
            self.list_processes(monitor)
            return
        self._snapshot = monitor.snapshot(processes_of=node, ranks=ranks)
        self._taken_of, self._taken_at, self._listed = (monitor, ranks), monitor.now, (node, monitor.now)

    def _still_holds(self, monitor: Monitor) -> bool:
        age = monitor.now - self._taken_at
        if age == 0:
            return True
        if not self._snapshot or not 0 < age < CALM_SECONDS:
            return False
        views = self._snapshot.nodes
        was_healthy = all(view.verdict.state == VerdictState.HEALTHY for view in views)
        return was_healthy and len(views) == len(monitor.nodes) and monitor.is_calm()

    def list_processes(self, monitor: Monitor) -> None:
        """Of the wanted node, at once."""
        name = self._wanted_node
        if self._snapshot and (name, monitor.now) != self._listed:
            nodes = (monitor.view_of(name) if node.name == name else node for node in self._snapshot.nodes)
            self._snapshot, self._listed = replace(self._snapshot, nodes=tuple(nodes)), (name, monitor.now)

    @property
    def snapshot(self) -> Snapshot | None:
        return self._snapshot


class Backlog:
    """Folds samples a few at a time, and judges on a thread. Nothing is folded while that thread works."""

    def __init__(self, monitor: Monitor, record: Sink, on_tick: Callable[[], None]) -> None:
        self.overview = Overview()
        self.is_judging = False
        self._monitor, self._record, self._on_tick = monitor, record, on_tick
        self._samples: deque[Sample] = deque()
        self._newest_tick: Sample | None = None
        self._has_samples = asyncio.Event()

    def add(self, sample: Sample) -> None:
        if len(self._samples) >= MOST_WAITING:
            self._samples.clear()
            self._samples.append(
                lines.gap(sample, "samples were lost: perfmon cannot keep up with the nodes")
            )
        if _is_viewers_tick(sample):
            self._newest_tick = sample
        self._samples.append(sample)
        self._has_samples.set()

    async def run(self) -> NoReturn:
        await self._has_samples.wait()
        try:
            with _tuned_interpreter():
                while True:
                    await self._has_samples.wait()
                    if self._fold_some():
                        await self._judge()
                    else:
                        await asyncio.sleep(0)
        finally:
            while self._samples:
                self._record(self._samples.popleft())

    def _fold_some(self) -> bool:
        """True at a tick. One that a newer one has overtaken is left out, of the recording too."""
        until = time.monotonic() + SLICE_SECONDS
        while self._samples and time.monotonic() < until:
            sample = self._samples.popleft()
            if _is_viewers_tick(sample) and sample is not self._newest_tick:
                continue
            self._record(sample)
            if self._monitor.fold(sample):
                return True
        if not self._samples:
            self._has_samples.clear()
        return False

    async def _judge(self) -> None:
        self.is_judging = True
        await asyncio.to_thread(self._conclude)
        self.is_judging = False
        self._on_tick()

    def _conclude(self) -> None:
        self._monitor.conclude()
        self.overview.update(self._monitor)


def _is_viewers_tick(sample: Sample) -> bool:
    return not sample.node and isinstance(sample.reading, Tick)


@contextlib.contextmanager
def _tuned_interpreter() -> Iterator[None]:
    switch_seconds, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        yield
    finally:
        sys.setswitchinterval(switch_seconds)
        gc.set_threshold(*thresholds)
