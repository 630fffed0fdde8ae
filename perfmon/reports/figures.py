"""Arithmetic that passes unknowns on, and the formats that only reports need."""

import math
import signal
from collections.abc import Iterable
from dataclasses import dataclass

from perfmon.units import UNKNOWN, share, stopwatch

PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def total(values: Iterable[float | None]) -> float | None:
    found = known(values)
    return sum(found) if found else None


def mean(values: Iterable[float | None]) -> float | None:
    found = known(values)
    return sum(found) / len(found) if found else None


def scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor


@dataclass(frozen=True)
class Spread:
    minimum: float
    mean: float
    maximum: float


def spread(values: Iterable[float | None]) -> Spread | None:
    found = known(values)
    return Spread(min(found), sum(found) / len(found), max(found)) if found else None


def decimals(value: float, significant: int = 3) -> int:
    """How many it takes to show that many digits of a value that is not 0."""
    return max(0, significant - 1 - math.floor(math.log10(abs(value))))


def digits(value: float | None, significant: int = 3) -> str:
    """Such as 0.0123, 2.51 or 6,000: never an exponent for a figure of everyday size."""
    if value is None:
        return UNKNOWN
    if abs(value) >= 10**significant - 0.5 and abs(value) < 1e15:
        return f"{value:,.0f}"
    if 1e-9 <= abs(value) < 1e-4:
        return f"{value:.{decimals(value, significant)}f}".rstrip("0")
    return f"{value:.{significant}g}"


def metric(value: float | None, unit: str = "") -> str:
    """Such as 6.73 GFLOP/s."""
    if value is None:
        return UNKNOWN
    step = min(int(math.log10(abs(value) / 0.9995) // 3), len(PREFIXES) - 1) if abs(value) >= 1 else 0
    return f"{digits(value / 1000**step)} {PREFIXES[step]}{unit}".rstrip()


def small_share(fraction: float) -> str:
    return share(fraction) if fraction >= 0.01 else "under 1%"


def seconds(value: float | None) -> str:
    """Fine enough to show a small change between two runs."""
    if value is None:
        return UNKNOWN
    if 0 < value < 0.1:
        return f"{digits(value * 1000)} ms"
    if value < 600:
        return f"{digits(value)} s"
    return ("0:" if round(value) < 3600 else "") + stopwatch(round(value))  # 20:34 could be hours


def summed_seconds(value: float | None) -> str:
    """Over many ranks, which hours and minutes would make look like a wall time."""
    return UNKNOWN if value is None else f"{digits(value)} s"


def milliseconds(value: float | None) -> str:
    return UNKNOWN if value is None else f"{digits(value * 1000)} ms"


def joules(value: float | None) -> str:
    return metric(value, "J")


def watts(value: float | None) -> str:
    return metric(value, "W")


def flops(value: float | None) -> str:
    return metric(value, "FLOP/s")


def failure(exit_status: int | None) -> str | None:
    """How a command ended, unless it ended well."""
    if not exit_status:
        return None
    return (-signal.NSIG < exit_status < 0 and signal.strsignal(-exit_status)) or f"exit status {exit_status}"


def how_it_failed(exit_status: int | None) -> str | None:
    """The rest of a sentence about a command, unless it ended well."""
    if not exit_status:
        return None
    if exit_status < 0:
        return f"was killed by signal {-exit_status} ({failure(exit_status)})"
    return f"failed: {failure(exit_status)}"


def phrases(parts: Iterable[str | float | None]) -> str:
    """Those that are text, in a row: each may be given as `figure and f"..."`."""
    return " · ".join(part for part in parts if isinstance(part, str) and part)
