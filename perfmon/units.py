"""Figures as people read them. An unknown figure is always a dash."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

UNKNOWN = "–"
MIB = 1 << 20
GIB = 1 << 30


def number(value: float | None, digits: int = 0, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:.{digits}f}{unit}"


def percent(value: float | None) -> str:
    return number(value, unit="%")


def share(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else f"{fraction:.0%}"


def _scaled(value: float, base: int, units: tuple[str, ...]) -> str:
    step = 0
    while abs(value) >= 999.5 and step < len(units) - 1:
        value /= base
        step += 1
    return f"{value:.{1 if step and abs(value) < 9.95 else 0}f} {units[step]}"


def size(count: float | None) -> str:
    return UNKNOWN if count is None else _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB"))


def size_of(used: float | None, total: float | None) -> str:
    """Such as 59/80 GiB."""
    if used is None or not total:
        return size(used)
    unit, name = (GIB, "GiB") if total >= GIB else (MIB, "MiB")
    return f"{used / unit:.{1 if used < 9.95 * unit else 0}f}/{total / unit:.0f} {name}"


def rate(bytes_per_second: float | None) -> str:
    if bytes_per_second is None:
        return UNKNOWN
    return _scaled(bytes_per_second, 1000, ("B/s", "kB/s", "MB/s", "GB/s", "TB/s"))


def duration(seconds: float | None) -> str:
    """Such as 1.5 s, 41 s, 12 min or 3.2 h."""
    if seconds is None:
        return UNKNOWN
    if seconds < 120:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def stopwatch(seconds: float | None) -> str:
    """Such as 0:41 or 1:12:40."""
    if seconds is None:
        return UNKNOWN
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def parse_amount(text: str, units: Collection[str]) -> float | None:
    """Read 2e11, 200G, 1.5 TB or 64GiB: above 0, with one of `units` or none. None if it is not that."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+) ?(?:([kmgtpe])(i?))?(\D*)", text.strip().lower())
    if not match or match[4] not in ("", *units):
        return None
    amount: float = float(match[1]) * (1024 if match[3] else 1000) ** " kmgtpe".index(match[2] or " ")
    return amount if 1e-9 < amount < 1e30 else None


MAX_CPU = 1 << 16


@lru_cache(maxsize=256)
def parse_ranges(text: str) -> frozenset[int]:
    """Read the kernel's list form, such as 0-3,8. Parts that are no number or range are left out."""
    numbers: set[int] = set()
    for part in text.strip().split(","):
        first, _, last = part.strip().partition("-")
        last = last or first
        if first.isdecimal() and last.isdecimal() and len(first + last) < 20:
            numbers.update(range(int(first), min(int(last), MAX_CPU) + 1))
    return frozenset(numbers)


def format_ranges(numbers: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for value in sorted(set(numbers)):
        if runs and runs[-1][1] == value - 1:
            runs[-1][1] = value
        else:
            runs.append([value, value])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
