"""Opens the files that a user names, whatever they hold."""

import gzip
import os
import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from perfmon.feeds.vendor_logs import read_vendor_log
from perfmon.recording import lines
from perfmon.recording.merge import merge
from perfmon.recording.reader import Recording, is_recording
from perfmon.recording.source import Source
from perfmon.samples import Sample


def open_source(paths: Sequence[str | os.PathLike[str]]) -> Source:
    """Recordings and vendor tools' saved output, told apart by content and merged by time."""
    return merge([Recording(path) if is_recording(path) else _VendorLog(Path(path)) for path in paths])


class _VendorLog:
    """Parsed once into a nameless temporary recording, in which a seek is cheap."""

    def __init__(self, path: Path) -> None:
        samples = read_vendor_log(path)
        with tempfile.NamedTemporaryFile(prefix="perfmon-") as file:
            while block := b"".join(map(lines.encode, islice(samples, 100))):
                file.write(gzip.compress(block, compresslevel=1))
            file.flush()
            self._recording = Recording(file.name)

    def span(self) -> tuple[float, float]:
        return self._recording.span()

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        return self._recording.samples(since)
