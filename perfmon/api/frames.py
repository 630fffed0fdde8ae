"""Folds a live feed, and decides when it has a snapshot worth showing."""

from perfmon.feeds.live import Live
from perfmon.model.node import NodeState
from perfmon.monitor import Monitor
from perfmon.samples import Sample

ONCE_SECONDS, ONCE_REMOTE_SECONDS = 6.5, 20.0  # the longest that one snapshot waits for a verdict
DRIVER_SECONDS = 25.0  # and before that for a driver; its collector's own deadline comes sooner


class LiveFrames:
    def __init__(self, live: Live) -> None:
        self.monitor = Monitor()
        self.count = 0
        self._verdict_seconds = ONCE_REMOTE_SECONDS if live.remote else ONCE_SECONDS
        self._reads_stacks = live.settings.stacks
        self._began: float | None = None
        self._driver_awaited_at = 0.0

    def add(self, sample: Sample) -> bool:
        """True means that a snapshot is due. None is at the first round, since rates need two readings."""
        if self._began is None:
            self._began = sample.time
        if not self.monitor.add(sample):
            return False
        self.count += 1
        now = self.monitor.now
        if self.count == 1:
            return False
        if now - self._began < DRIVER_SECONDS and any(map(self._awaits_driver, self.monitor.nodes)):
            self._driver_awaited_at = now
        return True

    def has_verdict(self) -> bool:
        """Whether to stop waiting, when only one snapshot is wanted."""
        now = self.monitor.now
        if self._began is None or self._driver_awaited_at == now:
            return False
        give_up = max(self._began + self._verdict_seconds, self._driver_awaited_at + ONCE_SECONDS)
        return now > give_up or not (self.monitor.is_undecided() or self._awaits_stacks())

    def _awaits_stacks(self) -> bool:
        first = [findings[0] for findings in self.monitor.findings.values() if findings]
        return self._reads_stacks and any(f.pids and not f.is_warning and not f.where_summary for f in first)

    def _awaits_driver(self, node: NodeState) -> bool:
        """Not once a device's holder is known: another vendor's tool may have hung."""
        if node.is_stale(self.monitor.now) or not node.silent_sources():
            return False
        return not any(device.holders for device in node.devices.by_id.values())
