"""A document for other programs: JSON, and CSV for a spreadsheet."""

import csv
from collections.abc import Iterable
from typing import TextIO

import msgspec

from perfmon.reports.document import Document, Row
from perfmon.text import plain

VERSION = 1
# Present in every report, so that a script need not ask what kind of file it was made from.
COMMON_KEYS = (
    "real_seconds",
    "user_seconds",
    "sys_seconds",
    "cpu_efficiency",
    "peak_memory_bytes",
    "energy_joules",
    "findings",
)


def render_json(document: Document) -> str:
    head = {"version": VERSION, "kind": document.kind, "summary": document.verdict.summary}
    common = dict.fromkeys(COMMON_KEYS) if document.kind != "comparison" else {}
    return msgspec.json.format(msgspec.json.encode(head | common | document.data)).decode() + "\n"


def write_csv(rows: Iterable[Row], stream: TextIO) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _cell(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # not a formula
