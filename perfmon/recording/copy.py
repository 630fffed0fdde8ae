"""Writes samples that are at hand as a recording. The file appears whole, or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from perfmon.errors import PerfmonError
from perfmon.recording import lines
from perfmon.recording.history import BLOCK_BYTES
from perfmon.recording.masking import without_secrets
from perfmon.samples import Sample


def write_recording(samples: Iterable[Sample], path: Path) -> None:
    """It replaces what is there. As with any recording, only its owner may read it."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".perfmon-")
        try:
            with open(descriptor, "wb") as file:
                _write_blocks(samples, file)
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
    except OSError as error:
        raise PerfmonError(f"cannot write {path}: {error.strerror}") from error


def _write_blocks(samples: Iterable[Sample], file: BinaryIO) -> None:
    block = bytearray(lines.HEADER)
    for sample in samples:
        if len(block) >= BLOCK_BYTES:
            file.write(lines.pack(bytes(block)))
            block.clear()
        block += lines.encode(without_secrets(sample))
    file.write(lines.pack(bytes(block)))
