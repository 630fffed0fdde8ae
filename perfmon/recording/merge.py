"""Several sources played as one."""

import heapq
from collections.abc import Iterator, Sequence
from operator import attrgetter

from perfmon.recording.source import Source
from perfmon.samples import Sample


def merge(sources: Sequence[Source]) -> Source:
    """Interleave one or more sources by time. Each keeps its own order."""
    return sources[0] if len(sources) == 1 else _Merged(sources)


class _Merged:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def span(self) -> tuple[float, float]:
        firsts, lasts = zip(*(source.span() for source in self._sources), strict=True)
        return min(firsts), max(lasts)

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        yield from heapq.merge(*(source.samples(since) for source in self._sources), key=attrgetter("time"))
