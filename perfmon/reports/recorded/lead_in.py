"""Keeps the lead-in of a cut recording out of a report's totals."""

from collections.abc import Sequence

from msgspec.structs import replace

from perfmon.samples import REPEAT_SECONDS, LeadIn, Sample, Tick
from perfmon.samples.processes import MpiSamples


class LeadInFilter:
    def __init__(self) -> None:
        self.until = 0.0
        self._latest: dict[tuple[str, str, type], Sample] = {}

    def counted(self, sample: Sample) -> Sequence[Sample]:
        """The samples to count now. The lead-in's last readings are where the part's totals start from."""
        reading = sample.reading
        if isinstance(reading, LeadIn):
            self.until = max(self.until, reading.until)
            return ()
        if sample.time < self.until:
            if reading and not isinstance(reading, Tick | MpiSamples):
                key = (sample.node, sample.source, type(reading))
                self._latest.pop(key, None)  # so that they stay in order
                self._latest[key] = sample
            return ()
        if not self._latest:
            return (sample,)
        lasting = [old for old in self._latest.values() if self.until - old.time <= REPEAT_SECONDS]
        self._latest = {}
        return [*(replace(old, time=self.until, wall=sample.wall) for old in lasting), sample]
