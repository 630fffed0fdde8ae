"""What replay and reports need of anything that holds samples."""

from collections.abc import Iterator
from typing import Protocol

from perfmon.samples import Sample


class Source(Protocol):
    def span(self) -> tuple[float, float]:
        """The times of the first and the last sample. The last moves on while a file is written."""

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        """Stream the samples in order, from that time on. Several streams may be open at once."""
