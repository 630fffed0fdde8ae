"""Reads a file from any offset as pieces of whole lines, whether it is packed or plain."""

import codecs
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from perfmon.errors import PerfmonError
from perfmon.recording.lines import GZIP, MAX_LINE_BYTES
from perfmon.units import MIB

MAGIC = b"\x1f\x8b\x08"  # how every gzip member begins
READ_BYTES = 16 << 10
PIECE_BYTES = MIB // 2
CHECKED_BYTES = 4 * MIB  # a larger member is handed on before its checksum is known
MAX_BLOCK_BYTES = 16 * MIB
MAX_PACKING = 150  # a block may pass MAX_BLOCK_BYTES if it packs no better than samples do
MAX_GZIP_HEADER_BYTES = 128 << 10
MAX_BAD_BLOCKS = 4096  # in a row


class Piece(NamedTuple):
    offset: int  # reading from here gives this piece again, perhaps after others
    lines: bytes | None  # None where the file is damaged


class _Damaged(Exception):
    pass


def plain_pieces(file: int, start: int, stop: int | None = None) -> Iterator[Piece]:
    """The lines that begin at `start` or later."""
    offset = _find(file, b"\n", start - 1, stop) if start else -1
    if offset is None:
        return
    offset += 1
    for lines in _whole_lines(_chunks(file, offset, 4 * READ_BYTES)):
        yield Piece(offset, lines if offset else lines.removeprefix(codecs.BOM_UTF8))
        offset += len(lines)


def packed_pieces(file: int, start: int, stop: int | None = None) -> Iterator[Piece]:
    """The lines of the gzip members from `start` on. A search for the next member ends at `stop`."""
    offset: int | None = start
    unfinished = b""  # other tools end a member in the middle of a line
    bad_blocks = 0
    while offset is not None and offset < os.fstat(file).st_size:
        member = _Member(file, offset)
        try:
            for chunk in _checked(member.unpack()):
                lines, unfinished = _split(unfinished + chunk)
                if lines:
                    yield Piece(offset, lines if offset else lines.removeprefix(codecs.BOM_UTF8))
            offset, bad_blocks = member.end, 0
        except _Damaged:
            if not bad_blocks:
                yield Piece(offset, None)
            bad_blocks += 1
            if bad_blocks > MAX_BAD_BLOCKS:
                raise PerfmonError(f"more than {MAX_BAD_BLOCKS} blocks in a row are damaged") from None
            offset, unfinished = _find(file, MAGIC, offset + 1, stop), b""
    if unfinished:
        yield Piece(member.start, unfinished)


class _Member:
    def __init__(self, file: int, start: int) -> None:
        self._file = file
        self.start = self.end = start

    def unpack(self) -> Iterator[bytes]:
        unpacker = zlib.decompressobj(GZIP)
        size = 0
        for packed in _chunks(self._file, self.start, READ_BYTES):
            self.end += len(packed)
            while packed and not unpacker.eof:
                try:
                    chunk = unpacker.decompress(packed, PIECE_BYTES)
                except zlib.error:
                    raise _Damaged from None
                packed = unpacker.unconsumed_tail
                size += len(chunk)
                if size > max(MAX_BLOCK_BYTES, MAX_PACKING * (self.end - self.start)):
                    raise PerfmonError(
                        f"a block unpacks to more than the limit of {MAX_BLOCK_BYTES // MIB} MiB "
                        f"and {MAX_PACKING} times its packed size"
                    )
                yield chunk
            if unpacker.eof:
                self.end -= len(unpacker.unused_data)
                return
            if not size and self.end - self.start > MAX_GZIP_HEADER_BYTES:
                break
        raise _Damaged


def _checked(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Hold a member's bytes back until its checksum has passed, unless there are too many."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        if len(held) > CHECKED_BYTES:
            break
    for start in range(0, len(held), PIECE_BYTES):
        yield bytes(held[start : start + PIECE_BYTES])
    del held
    yield from chunks


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for chunk in chunks:
        lines, unfinished = _split(unfinished + chunk)
        if lines:
            yield lines
    if unfinished:
        yield unfinished


def _split(data: bytes) -> tuple[bytes, bytes]:
    """The whole lines, and what follows them. Only the first line can be longer than one chunk."""
    if len(data) > MAX_LINE_BYTES and data.find(b"\n", 0, MAX_LINE_BYTES) < 0:
        raise PerfmonError(f"a line is longer than the limit of {MAX_LINE_BYTES // MIB} MiB")
    end = data.rfind(b"\n") + 1
    return data[:end], data[end:]


def _chunks(file: int, offset: int, size: int) -> Iterator[bytes]:
    while chunk := os.pread(file, size, offset):
        offset += len(chunk)
        yield chunk


def _find(file: int, wanted: bytes, offset: int, stop: int | None) -> int | None:
    while stop is None or offset < stop:
        chunk = os.pread(file, READ_BYTES + len(wanted), offset)
        if wanted in chunk:
            return offset + chunk.index(wanted)
        if len(chunk) <= READ_BYTES:
            break
        offset += READ_BYTES
    return None
