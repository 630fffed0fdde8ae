"""Checks what a caller passed, so that a value of the wrong type is a PerfmonError like any other."""

from collections.abc import Iterable
from numbers import Real

from perfmon.errors import PerfmonError
from perfmon.text import clip


def wrong(name: str, expected: str, value: object) -> PerfmonError:
    return PerfmonError(f"{name} must be {expected}, not {clip(repr(value), 60)}")


def number(name: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise wrong(name, "a number", value)
    try:
        return float(value)
    except OverflowError as error:
        raise PerfmonError(f"{name} is too large") from error


def optional_number(name: str, value: object) -> float | None:
    return None if value is None else number(name, value)


def optional_text(name: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise wrong(name, "a string", value)
    return value


def names(name: str, value: object) -> list[str] | None:
    """Several strings, or one with commas in it."""
    if value is None:
        return None
    if isinstance(value, str):
        return value.split(",")
    listed = list(value) if isinstance(value, Iterable) else None
    if listed is None or not all(isinstance(each, str) for each in listed):
        raise wrong(name, "a string or several", value)
    return listed


def moment(name: str, value: object) -> str | None:
    """Seconds or a time, as `--start` takes them."""
    return value if value is None or isinstance(value, str) else f"{number(name, value):.3f}"
