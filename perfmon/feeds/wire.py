"""How an agent's samples travel as lines of its output, and the viewer's settings as its input.

srun cuts lines at 1,024 bytes and interleaves nodes, and a login script may print anything. So a round
of samples is packed, spelled in base64 and cut into short marked lines; any other line is a complaint.
"""

import binascii
import re
import zlib
from collections.abc import Iterable

from perfmon.recording import lines
from perfmon.recording.masking import without_secrets
from perfmon.samples import Sample
from perfmon.units import MIB

MARK = b"@perfmon%d" % lines.VERSION
FIRST, MORE, END = b"<", b"+", b">"
PIECE_BYTES = 980
MAX_ROUND_BYTES = 16 * MIB

HEARTBEAT_SECONDS = 5.0  # the viewer sends a line this often: empty, or its settings if they changed
ABANDONED_SECONDS = 60.0  # an agent that hears nothing for this long exits
ABANDONED_STATUS = 75

_ANY_MARK = re.compile(rb"@perfmon[0-9]+[<+]")


def frame(samples: Iterable[Sample]) -> bytes:
    return frame_lines(b"".join(lines.encode(without_secrets(sample)) for sample in samples))


def frame_lines(encoded: bytes) -> bytes:
    packed = zlib.compress(encoded, 1)
    text = binascii.b2a_base64(packed, newline=False) + END
    pieces = (text[start : start + PIECE_BYTES] for start in range(0, len(text), PIECE_BYTES))
    # The first newline ends whatever a login script left unfinished.
    return b"\n" + MARK + FIRST + (b"\n" + MARK + MORE).join(pieces) + b"\n"


class Unframer:
    """Takes one agent's lines."""

    def __init__(self) -> None:
        self.complaint: str | None = None  # the last line that was not part of a round
        self._text = bytearray()

    def take(self, line: bytes) -> list[Sample]:
        """The round that this line completes, if any. A damaged round is dropped."""
        if line.startswith(MARK + FIRST):
            self._text = bytearray(line[len(MARK) + 1 :])
        elif line.startswith(MARK + MORE):
            if self._text and len(self._text) < MAX_ROUND_BYTES:
                self._text += line[len(MARK) + 1 :]
        else:
            if _ANY_MARK.match(line):
                self.complaint = "its perfmon is of another version"
            elif line.strip():
                self.complaint = line.decode(errors="replace").strip()[:200]
            return []
        if not self._text.endswith(END):
            return []
        text, self._text = self._text, bytearray()
        unpacker = zlib.decompressobj()
        try:
            unpacked = unpacker.decompress(binascii.a2b_base64(text[:-1]), MAX_ROUND_BYTES)
        except (binascii.Error, zlib.error):
            return []
        return list(filter(None, lines.decode(unpacked))) if unpacker.eof else []
