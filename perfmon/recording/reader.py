"""Reads a recording. It keeps no index: a seek bisects the file, so length costs almost nothing."""

import contextlib
import os
import stat
import weakref
from collections.abc import Iterator
from pathlib import Path

from perfmon.errors import PerfmonError
from perfmon.recording import lines
from perfmon.recording.pieces import MAGIC, Piece, packed_pieces, plain_pieces
from perfmon.samples import LeadIn, Sample, Tick
from perfmon.units import MIB, duration

HEAD_BYTES = MIB  # how far a damaged start is searched for a first block
NEAR_BYTES = 16 << 10  # reading this much is cheaper than bisecting it
DISORDER_SECONDS = 10.0  # how much older than one before it a sample may be, in a file of many nodes
BACKWARDS = "time runs backwards by {}, as it does in joined recordings: give them as separate files"
TELLING_LINES = 20  # one of the first so many is a header or a sample


def is_recording(path: str | os.PathLike[str]) -> bool:
    """Whether `Recording` is the right reader, if only to say what is wrong with the file."""
    try:
        return _File(Path(path)).is_recording()
    except (OSError, PerfmonError):
        return False


class _File:
    def __init__(self, path: Path) -> None:
        if not stat.S_ISREG(path.stat().st_mode):
            raise PerfmonError("it is a folder" if path.is_dir() else "it is not a regular file")
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        head = os.pread(self._file, HEAD_BYTES, 0)
        self._begins_as_gzip = head.startswith(MAGIC)
        self._read = packed_pieces if MAGIC in head else plain_pieces

    def size(self) -> int:
        return os.fstat(self._file).st_size

    def pieces(self, start: int = 0, stop: int | None = None) -> Iterator[Piece]:
        yield from self._read(self._file, start, stop)  # and so the file stays open meanwhile

    def opening(self) -> list[bytes] | None:
        """The first lines that can be read, or None if there are none."""
        found = (piece.lines.lstrip() for piece in self.pieces() if piece.lines)
        text = next(filter(None, found), None)
        return text.split(b"\n", TELLING_LINES)[:TELLING_LINES] if text else None

    def is_recording(self) -> bool:
        try:
            opening = self.opening()
        except PerfmonError:
            opening = None
        if opening is None:
            return self._begins_as_gzip
        name = lines.FORMAT.encode()
        return any(name in line.replace(b"\0", b"") or lines.decode_line(line) for line in opening)


class Recording:
    """A Source. Raises PerfmonError if the file holds no sample that can be read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._naming_the_file():
            self._file = _File(self.path)
            self._check_opening()
            self._first_time = self._find_first_time()
        opening = next(self.samples()).reading
        self._start = opening.until if isinstance(opening, LeadIn) else self._first_time
        self._last = (-1, self._first_time)  # the file's size, and its last time at that size

    def span(self) -> tuple[float, float]:
        with self._naming_the_file():
            size = self._file.size()
            if size != self._last[0]:
                self._last = (size, self._find_last_time(size))
        return min(self._start, self._last[1]), self._last[1]

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        with self._naming_the_file():
            if since is None or since <= self._first_time:
                yield from _with_gaps(self._file.pieces())
            else:
                pieces = self._pieces_from(since - DISORDER_SECONDS)
                yield from (sample for sample in _with_gaps(pieces) if sample.time >= since)

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PerfmonError(f"cannot read {self.path}: {error.strerror}") from error
        except PerfmonError as error:
            raise PerfmonError(f"cannot read {self.path}: {error}") from error

    def _check_opening(self) -> None:
        if not self._file.size():
            raise PerfmonError("it is empty")
        opening = self._file.opening()
        if opening and any(lines.is_header(line) or lines.decode_line(line) for line in opening):
            return
        if not self._file.is_recording():
            raise PerfmonError("it is not a perfmon recording")
        if opening is None:
            raise PerfmonError("it is damaged throughout")
        if b"\0" in opening[0]:
            raise PerfmonError("it was saved as UTF-16, and a recording is UTF-8")
        raise PerfmonError("a recording has one JSON object on each line, as `jq -c` writes them")

    def _find_first_time(self) -> float:
        damaged = False
        for piece in self._file.pieces():
            decoded = _decode(piece)
            if times := [sample.time for sample in decoded if sample]:
                return min(times)
            damaged = damaged or bool(decoded)
        raise PerfmonError("all of its samples are damaged" if damaged else "it holds no samples")

    def _find_last_time(self, size: int) -> float:
        reach = NEAR_BYTES
        while True:
            start, last = max(0, size - reach), None
            for piece in self._file.pieces(start):
                if _late_time(piece) is not None:
                    last = piece
            if last:
                return max(self._first_time, *(sample.time for sample in _decode(last) if sample))
            if not start:
                return self._first_time
            reach *= 8

    def _pieces_from(self, time: float) -> Iterator[Piece]:
        """All pieces from the last one that ends before `time`."""
        low, high = 0, self._file.size()
        while high - low > NEAR_BYTES:
            middle = (low + high) // 2
            offset = self._offset_if_before(time, middle, high)
            low, high = (low, middle) if offset is None else (offset, high)
        pieces = self._file.pieces(low)
        # In a file that is one long gzip stream, this is the whole seek.
        before: list[Piece] = []
        for piece in pieces:
            late = _late_time(piece)
            if late is not None and late >= time:
                yield from before
                yield piece
                yield from pieces
            elif late is not None:
                before = [piece]
            elif piece.lines is None:
                before = [*before[:1], piece]

    def _offset_if_before(self, time: float, start: int, stop: int) -> int | None:
        """Where the first piece between those offsets begins, if it ends before `time`."""
        for piece in self._file.pieces(start, stop):
            if piece.offset >= stop:
                break
            if (late := _late_time(piece)) is not None:
                return piece.offset if late < time else None
        return None


def _decode(piece: Piece) -> list[Sample | None]:
    return [None] if piece.lines is None else lines.decode(piece.lines)


def _late_time(piece: Piece) -> float | None:
    """The time of a piece's last sample, usually without decoding the others."""
    if not piece.lines:
        return None
    last = lines.decode_line(piece.lines[piece.lines.rfind(b"\n", 0, -1) + 1 :])
    last = last or next(filter(None, reversed(_decode(piece))), None)
    return last.time if last else None


def _damage_between(previous: Sample | None, sample: Sample) -> Sample:
    if previous is None:
        return lines.gap(sample, "the start of the recording is damaged")
    length = duration(max(0.0, sample.time - previous.time))
    return lines.gap(previous, f"the recording is damaged here: {length} could not be read")


def _with_gaps(pieces: Iterator[Piece]) -> Iterator[Sample]:
    """The samples, with one gap for each damaged stretch and each step back in time."""
    previous, damaged = None, False
    last_tick = 0.0
    for piece in pieces:
        for sample in _decode(piece):
            if sample is None:
                damaged = True
                continue
            if damaged:
                yield _damage_between(previous, sample)
            if type(sample.reading) is Tick:
                if last_tick - sample.time > DISORDER_SECONDS:
                    yield lines.gap(sample, BACKWARDS.format(duration(last_tick - sample.time)))
                last_tick = sample.time
            previous, damaged = sample, False
            yield sample
    if damaged and previous:
        yield lines.gap(previous, "the end of the recording is cut off or damaged")
