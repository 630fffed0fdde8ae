"""Samples to and from the format's JSON lines. docs/format.md describes them."""

import json
import zlib
from typing import get_args

import msgspec

from perfmon.errors import PerfmonError
from perfmon.samples import GAP_SOURCE, AnyReading, Sample, Status
from perfmon.units import MIB

FORMAT = "perfmon-recording"
VERSION = 1
HEADER = msgspec.json.encode({"format": FORMAT, "version": VERSION}) + b"\n"
MAX_LINE_BYTES = 8 * MIB
GZIP = 31  # zlib's name for the gzip container
PACKING_LEVEL = 8  # 5% smaller than the default; 9 adds nothing
MAX_BAD_LINES = 200  # in one block; the rest of it is then not worth trying
LAST_TIME = 1e11  # in the year 5138, and so within what a date can show

_KINDS = frozenset(kind.__struct_config__.tag for kind in get_args(AnyReading))
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Header(msgspec.Struct):
    format: str
    version: int | float | str


class _AnyKind(msgspec.Struct):
    kind: str


class _AnySample(msgspec.Struct):
    reading: _AnyKind


_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder(Sample)


def encode(sample: Sample) -> bytes:
    try:
        return _encoder.encode(sample) + b"\n"
    except UnicodeEncodeError:  # a command or a name that was not UTF-8
        text = json.dumps(msgspec.to_builtins(sample), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace") + b"\n"


def pack(lines: bytes, level: int = PACKING_LEVEL) -> bytes:
    """One gzip member."""
    packer = zlib.compressobj(level, wbits=GZIP)
    return packer.compress(lines) + packer.flush()


def unpack(member: bytes) -> bytes:
    return zlib.decompress(member, GZIP)


def gap(beside: Sample, message: str) -> Sample:
    """What stands in for lost samples."""
    return Sample("", GAP_SOURCE, beside.time, beside.wall, None, Status.FAILED, message)


def decode(lines: bytes) -> list[Sample | None]:
    """The samples in whole lines, with None for a damaged line. Headers and unknown kinds are left out."""
    try:
        samples = _decoder.decode_lines(lines)
        if all(map(_has_a_date, samples)):
            return list(samples)
    except _NOT_JSON:
        pass
    decoded: list[Sample | None] = []
    bad_lines = 0
    for line in filter(bytes.strip, lines.split(b"\n")):
        if sample := decode_line(line):
            decoded.append(sample)
        elif not (_is_of_unknown_kind(line) or is_header(line)):
            decoded.append(None)
            bad_lines += 1
            if bad_lines == MAX_BAD_LINES:
                break
    return decoded


def decode_line(line: bytes) -> Sample | None:
    try:
        sample = _decoder.decode(line)
    except _NOT_JSON:
        return None
    return sample if _has_a_date(sample) else None


def is_header(line: bytes) -> bool:
    """Raises PerfmonError for the header of a version that cannot be read."""
    try:
        header = msgspec.json.decode(line, type=_Header)
    except _NOT_JSON:
        return False
    if header.format != FORMAT:
        return False
    if str(header.version).partition(".")[0] != str(VERSION):
        raise PerfmonError(
            f"its format is version {str(header.version)[:20]}, and this perfmon reads version {VERSION}: "
            "install a newer perfmon"
        )
    return True


def _has_a_date(sample: Sample) -> bool:
    return 0 <= sample.time < LAST_TIME and 0 <= sample.wall < LAST_TIME


def _is_of_unknown_kind(line: bytes) -> bool:
    try:
        return msgspec.json.decode(line, type=_AnySample).reading.kind not in _KINDS
    except _NOT_JSON:
        return False
