"""Times in saved logs, as tools print them and as spreadsheets rewrite them. No zone means local time."""

import re
from datetime import datetime, timedelta, timezone

from perfmon.errors import PerfmonError
from perfmon.text import clip

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
SPREADSHEET_EPOCH = datetime(1899, 12, 30)

_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d))?([.,]\d{1,9})?(?:\s?([ap])\.?m\b\.?)?"
    r"(?:\s?(z\b|utc\b|gmt\b|[-+]\d\d(?::?\d\d)?\b))?",
    re.ASCII,
)
_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?!\d)", re.ASCII)
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)", re.ASCII)
_MONTH_NAME = re.compile(rf"\b({'|'.join(MONTHS)})[a-z]{{0,6}}\b")


def parse_time(text: str) -> float | None:
    """Unix time or, with no date, seconds into the day. None if `text` holds no time.

    Raises PerfmonError for a time that is ambiguous or has lost its seconds.
    """
    text = text.strip()
    if len(text) > 100:
        return None
    try:
        if re.fullmatch(r"[0-9]{5,19}([.,][0-9]+)?", text):
            return _from_number(float(text.replace(",", ".")))
        return _from_words(text)
    except (ValueError, OverflowError):
        return None


def _from_number(count: float) -> float | None:
    if 36_526 <= count < 73_051 and count % 1:  # a spreadsheet's days, from 2000 to 2100
        return round((SPREADSHEET_EPOCH + timedelta(days=count)).timestamp(), 3)
    return next((count / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 <= count / unit < 4e9), None)


def _from_words(text: str) -> float | None:
    lower = text.lower()
    clock = _CLOCK.search(lower)
    if not clock:
        return None
    hour, minute, second, fraction, half, zone = clock.groups()
    date = _date(f"{lower[: clock.start()]} {lower[clock.end() :]}", text)
    if second is None and fraction:  # how a spreadsheet shows a time with milliseconds: 57:59.8
        hour, minute, second = "0", hour, minute
    if second is None:
        if date is None:
            return None
        raise PerfmonError(f"the time '{clip(text, 40)}' has lost its seconds; save it with them")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    seconds = 3600 * hours + 60 * int(minute) + int(second) + float((fraction or "0").replace(",", "."))
    if date is None:
        return seconds
    offset = None
    if zone:
        minutes = 60 * int(zone[1:3]) + int(zone[3:].lstrip(":") or 0) if zone[0] in "+-" else 0
        offset = timezone(timedelta(minutes=-minutes if zone[0] == "-" else minutes))
    return (datetime(*date, tzinfo=offset) + timedelta(seconds=seconds)).timestamp()


def _date(text: str, shown: str) -> tuple[int, int, int] | None:
    if match := _YEAR_FIRST.search(text):
        year, month, day = map(int, filter(None, match.groups()))
    elif match := _YEAR_LAST.search(text):
        day, month, year = int(match[1]), int(match[3]), int(match[4])
        if month > 12:
            day, month = month, day
        elif day <= 12 and day != month and match[2] != ".":
            raise PerfmonError(
                f"'{clip(shown, 40)}' may have the day or the month first; write it as YYYY-MM-DD"
            )
    elif (match := _MONTH_NAME.search(text)) and len(numbers := re.findall(r"[0-9]+", text)) == 2:
        day, year = map(int, sorted(numbers, key=lambda digits: len(digits) == 4))
        month = MONTHS.index(match[1]) + 1
    else:
        return None
    return year + 2000 * (year < 100), month, day
