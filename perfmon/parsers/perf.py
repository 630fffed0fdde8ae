"""What Linux's perf writes: the counts of `perf stat -x,` and the samples of `perf record -o -`."""

import re
import struct
from collections.abc import Iterator

MAGIC = b"PERFILE2"
RECORD_SAMPLE = 9
RECORD_ATTRIBUTES = 64
SAMPLE_IDENTIFIER = 1 << 16

_COUNT = re.compile(r"(\d{1,20}(?:\.\d{1,9})?|<not \w+>),\w*,(?:\w+/)?([\w-]+)[:/]?(\w*)/?,")
_KERNEL_ONLY = ("context-switches", "cpu-migrations")


def parse_counts(text: str) -> dict[str, float | None]:
    """By event, summed over the kinds of core in a hybrid CPU. None where perf could not count."""
    counts: dict[str, float | None] = {}
    for line in text.splitlines():
        if match := _COUNT.match(line):
            figure, event, modifiers = match.groups()
            # An ordinary user may not count in the kernel, so these events read a false 0.
            if figure.startswith("<") or (event in _KERNEL_ONLY and "u" in modifiers):
                counts.setdefault(event, None)
            else:
                counts[event] = (counts.get(event) or 0) + float(figure)
    return counts


def parse_samples(data: bytes) -> Iterator[tuple[int, int]]:
    """Each sample's PID and instruction address. The layout is the kernel's: see perf_event_open(2).

    Reading it here saves running `perf script`, which costs as much again and opens every library.
    """
    if not data.startswith(MAGIC):
        return
    position, address_at = 16, 8
    while position + 8 <= len(data):
        kind, _, size = struct.unpack_from("=IHH", data, position)
        if size < 8 or position + size > len(data):
            return
        if kind == RECORD_ATTRIBUTES and size >= 40:
            (fields,) = struct.unpack_from("=Q", data, position + 32)
            address_at = 16 if fields & SAMPLE_IDENTIFIER else 8
        elif kind == RECORD_SAMPLE and size >= address_at + 12:
            address, pid = struct.unpack_from("=QI", data, position + address_at)
            yield pid, address
        position += size


def complaint(text: str) -> str:
    """Why perf refused, in one line."""
    if match := re.search(r"perf_event_paranoid setting is (-?\d+)", text):
        return (
            f"perf has no permission: it needs your own processes, and perf_event_paranoid "
            f"of 2 or less (now {match[1]})"
        )
    lines = [line.strip() for line in text.splitlines() if line.strip() not in ("", "Error:")]
    return f"perf failed: {lines[0][:200] if lines else 'it gave no reason'}"
