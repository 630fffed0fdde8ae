"""What replay and reports need of anything that holds samples."""

from collections.abc import Iterator
from typing import Protocol

from perfmon.samples import Sample


class Source(Protocol):
    def span(self) -> tuple[float, float]:
        """The times of the first sample after any lead-in, and of the last, which moves as a file grows."""

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        """Stream the samples in order, from that time on. Several streams may be open at once."""
