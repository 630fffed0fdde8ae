"""Times as people type and read them."""

import re
from datetime import datetime, timedelta, timezone

from perfmon.units import stopwatch

LAST_DATE = 253402200000.0  # the year 9999, in any zone
DATELESS_SECONDS = 1e8  # a log with no dates counts from 0, or from midnight
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_AMOUNT = r"(\d{1,9}(?:[.,]\d+)?) ?(h|min|m|s|)"


def date_of(wall: float) -> datetime:
    """In local time. The times of a log with no dates are local already."""
    zone = timezone.utc if wall < DATELESS_SECONDS else None
    return datetime.fromtimestamp(min(max(wall, 0.0), LAST_DATE), zone)


def full_time(wall: float) -> str:
    return format(date_of(wall), "%H:%M:%S" if wall < DATELESS_SECONDS else "%Y-%m-%d %H:%M:%S")


def iso_time(wall: float) -> str:
    """For JSON and CSV, in UTC."""
    date = datetime.fromtimestamp(min(max(wall, 0.0), LAST_DATE), timezone.utc)
    return date.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_iso_time(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def parse_offset(text: str) -> float | None:
    """Seconds from 90, 90s, 1h30m, 1:30 or 1:02:03."""
    text = text.strip().lower()
    if re.fullmatch(r"\d{1,6}(:\d\d?){1,2}(\.\d+)?", text):
        return float(sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":")))))
    if len(text) < 30 and re.fullmatch(rf"(\d+(?:[.,]\d+)? ?(h|min|m) ?)*({_AMOUNT})?", text) and text:
        return sum(
            float(amount.replace(",", ".")) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text)
        )
    return None


def find_moment(text: str, first: float, last: float) -> float:
    """An offset into the span if it fits there, else a time of day or a date. Raises ValueError."""
    offset = parse_offset(text)
    if offset is not None and first + offset <= last:
        return first + offset
    for moment in _clock_times(text.strip(), first):
        if first - 60 < moment <= last:
            return max(first, moment)
    if offset is None and not _clock_times(text.strip(), first):
        raise ValueError(f"{text!r} is not a time such as 90, 5m, 1:30 or 2026-12-25T14:02")
    began = full_time(first)
    raise ValueError(
        f"{text} is outside the recording, which starts at {began} and lasts {stopwatch(last - first)}"
    )


def _clock_times(text: str, first: float) -> list[float]:
    try:
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
            hour, minute, second = (*map(int, text.split(":")), 0)[:3]
            day = date_of(first).replace(hour=hour, minute=minute, second=second, microsecond=0)
            return [day.timestamp(), (day + timedelta(days=1)).timestamp()]
        return (
            [datetime.fromisoformat(text.upper().replace("Z", "+00:00")).timestamp()] if "-" in text else []
        )
    except (ValueError, OverflowError):
        return []
