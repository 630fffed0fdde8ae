"""Opens the files that a user names, whatever they hold."""

import contextlib
import math
import os
import tempfile
import weakref
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from perfmon.errors import PerfmonError
from perfmon.feeds.vendor_logs import LogFile
from perfmon.recording import lines
from perfmon.recording.merge import merge
from perfmon.recording.reader import Recording, is_recording
from perfmon.recording.source import Source
from perfmon.samples import Sample

BLOCK_SAMPLES = 200  # parsed at a time: few enough that the keyboard stays alive


def open_source(
    paths: Sequence[str | os.PathLike[str]], columns: Sequence[str] | None = None, *, lazily: bool = False
) -> Source:
    """Recordings and vendor tools' saved output, told apart by content and merged by time.

    A log is read whole at once or, `lazily`, as far as it is played; until then its span may be an estimate.
    """
    sources = _open_each(paths, columns)
    return merge([_KeptLog(each, lazily) if isinstance(each, LogFile) else each for each in sources])


def open_for_one_pass(
    paths: Sequence[str | os.PathLike[str]], columns: Sequence[str] | None = None
) -> Source:
    """As `open_source`, but nothing of a log is kept, so a seek in it is slow."""
    sources = _open_each(paths, columns)
    for source in sources:
        source.span()  # refuses a foreign file before anything is written
    return merge(sources)


def _open_each(paths: Sequence[str | os.PathLike[str]], columns: Sequence[str] | None) -> list[Source]:
    files = [Path(path) for path in paths]
    return [
        Recording(file) if is_recording(file) else LogFile(file, columns, _node(file, files))
        for file in files
    ]


def _node(file: Path, files: Sequence[Path]) -> str | None:
    """The shortest name that tells a file from the others."""
    if len(files) == 1:
        return None
    others = [other for other in files if other != file]
    if all(other.stem != file.stem for other in others):
        return file.stem
    return file.name if all(other.name != file.name for other in others) else str(file)


class _KeptLog:
    """Parsed once into packed blocks in a nameless temporary file, in which a seek is cheap."""

    def __init__(self, log: LogFile, lazily: bool) -> None:
        self._log = log
        self._unread: Iterator[Sample] | None = log.samples()
        self._error: PerfmonError | None = None
        self._ends = array("q", [0])  # of the blocks in the file
        self._last_times = array("d")
        self._first_time = 0.0
        try:
            self._file = tempfile.TemporaryFile(prefix="perfmon-")  # noqa: SIM115
        except OSError as error:
            raise self._no_room(error) from error
        weakref.finalize(self, _discard, self._file)
        self._read_until(0.0 if lazily and log.path.is_file() else math.inf)

    def span(self) -> tuple[float, float]:
        last = self._last_times[-1]
        return self._first_time, max(last, self._log.span()[1]) if self._unread else last

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        since = since or 0.0
        self._read_until(since)
        block = bisect_left(self._last_times, since)
        while block < len(self._last_times) or self._read_block():
            start, end = self._ends[block : block + 2]
            decoded = lines.decode(zlib.decompress(os.pread(self._file.fileno(), end - start, start)))
            yield from (sample for sample in decoded if sample and sample.time >= since)
            block += 1

    def _read_until(self, time: float) -> None:
        while (not self._last_times or self._last_times[-1] < time) and self._read_block():
            pass

    def _read_block(self) -> bool:
        """False at the end of the log."""
        if self._error:
            raise self._error  # to every stream, so that none takes it for the end
        try:
            samples = list(islice(self._unread or (), BLOCK_SAMPLES))
            if len(samples) < BLOCK_SAMPLES:
                self._unread = None
            if samples:
                self._keep(samples)
        except PerfmonError as error:
            self._error = error
            raise
        return bool(samples)

    def _keep(self, samples: list[Sample]) -> None:
        packed = zlib.compress(b"".join(map(lines.encode, samples)), level=1)
        try:
            self._file.write(packed)
            self._file.flush()
        except OSError as error:
            raise self._no_room(error) from error
        self._first_time = self._first_time or samples[0].time
        self._ends.append(self._ends[-1] + len(packed))
        self._last_times.append(samples[-1].time)

    def _no_room(self, error: OSError) -> PerfmonError:
        folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
        return PerfmonError(
            f"cannot write a temporary file in {folder}, to replay {self._log.path}: {error.strerror}; "
            "set TMPDIR to another folder"
        )


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # what could not be written before still cannot
        file.close()
