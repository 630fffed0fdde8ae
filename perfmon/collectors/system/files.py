"""Reads of a job's own files. Only regular ones are opened: a pipe or a terminal would lose what we read."""

import os
import stat


def regular_file(path: str) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def read_tail(path: str, count: int) -> bytes:
    """The last bytes, through an open of our own, which leaves the job's place in the file alone."""
    if not regular_file(path):
        return b""
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - count))
            return file.read(count)
    except OSError:
        return b""
