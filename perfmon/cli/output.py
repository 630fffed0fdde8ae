"""Snapshots on standard output, and what the terminal can take."""

import os
import shutil
import sys

import msgspec

from perfmon.model.snapshot import Snapshot


def has_screen() -> bool:
    terminals = all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
    return terminals and os.environ.get("TERM", "") not in ("dumb", "unknown")


def needs_ascii() -> bool:
    # Python quietly turns the C locale into UTF-8, which says nothing about the terminal.
    own = os.environ.get("LC_CTYPE", "")
    locale = os.environ.get("LC_ALL") or (own if own != "C.UTF-8" else "") or os.environ.get("LANG")
    return locale in ("C", "POSIX") or sys.stdout.encoding.lower() != "utf-8"


def print_json(snapshot: Snapshot) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(snapshot) + b"\n")
    sys.stdout.buffer.flush()


def print_text(snapshot: Snapshot, *, ascii_only: bool) -> None:
    from perfmon.ui.printout import printout

    width = max(80, shutil.get_terminal_size((120, 24)).columns)
    print(printout(snapshot, width, ascii_only=ascii_only or needs_ascii()), flush=True)
