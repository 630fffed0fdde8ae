"""Times in saved logs, as tools print them and as spreadsheets rewrite them. No zone means local time.

A time is Unix time or, where there is no date, seconds into the day.
"""

import re
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from dateutil import parser, tz

from perfmon.errors import PerfmonError
from perfmon.text import clip

SPREADSHEET_EPOCH = datetime(1899, 12, 30)
SPREADSHEET_DAYS = range(36_526, 73_051)  # the years 2000 to 2100
LONGEST_TEXT = 100
LONGEST_CAPTION = 6  # words before the date in a line such as "=== Sample 3 at <date> ==="

_CLOCK = re.compile(r"(?<![\d:])(\d\d?:[0-5]\d):([0-6]\d(?:[.,]\d{1,9})?)(?![\d:])", re.ASCII)
_SHORT_CLOCK = re.compile(r"(?<![\d:])(\d\d?):([0-5]\d)([.,]\d{1,9})?(?![\d:])", re.ASCII)
_COUNT = re.compile(r"[0-9]{5,19}([.,][0-9]+)?")
# As in the name of a file: 20260317-140231 or 2026-03-17_14-02-31.
_COLONLESS = re.compile(r"(20\d\d-?\d\d-?\d\d)[-_T ]?(\d\d)[-.]?(\d\d)[-.]?(\d\d(?:\.\d+)?Z?)", re.ASCII)
_YEAR_LAST = re.compile(r"(?<![\d./-])\d\d?([-/.])\d\d?\1\d\d", re.ASCII)
_DAY_ALONE = re.compile(r"([A-Za-z]{2,9}\.?,? )?(\d{4}([-/.]\d\d?){2}|(\d\d?[-/.]){2}\d{4})", re.ASCII)
_LINE_END = re.compile(r"(\s?[AaPp][Mm])?\s?([A-Z]{1,5}|[-+]\d\d(:?\d\d)?)?( [A-Z]{3,5})?( \d{4})?", re.ASCII)
_YEAR = re.compile(r"(19|20)\d\d|\d([-/.])\d\d?\2\d\d", re.ASCII)
_DECORATION = " \t=-#*_[]()<>\"',;|"
# The parser fills in what a text lacks from a default, so a text is dated if two defaults agree.
_DEFAULTS = (datetime(2001, 1, 1), datetime(2002, 3, 3))


class UnclearTime(PerfmonError):
    """A time that can be read in several ways."""


def parse_time(text: str) -> float | None:
    """The time in `text`, which may have words around it. None if there is none.

    Raises PerfmonError for a time that is ambiguous or has lost its seconds.
    """
    time = cell_time(text)
    return cell_time(text, among_words=True) if time is None else time


def cell_time(text: str, among_words: bool = False) -> float | None:
    """As `parse_time`, for a text that is a time and nothing else."""
    if len(text) > LONGEST_TEXT:
        return None
    clock = _CLOCK.search(text)
    try:
        if clock is None:
            return _time_without_a_clock(text.strip())
        # The parser is slow, and a log's rows share their minute, so it is asked once for each.
        minute = _minute(f"{text[: clock.end(1)]}:00{text[clock.end() :]}", among_words)
    except UnclearTime as error:
        raise UnclearTime(f"'{clip(text.strip(), 40)}' {error}") from error
    return None if minute is None else minute + float(clock[2].replace(",", "."))


def _time_without_a_clock(text: str) -> float | None:
    if parts := _COLONLESS.fullmatch(text):
        return cell_time("{} {}:{}:{}".format(*parts.groups()))
    if _COUNT.fullmatch(text):
        return _from_count(float(text.replace(",", ".")))
    short = _SHORT_CLOCK.search(text)
    if short is None:
        return None
    if short[3] and short[0] == text:  # how a spreadsheet shows a time with milliseconds: 57:59.8
        return 60 * int(short[1]) + float(short[2] + short[3].replace(",", "."))
    if _YEAR.search(text) and _parse(text, False, False, _DEFAULTS[0]):
        raise UnclearTime("has lost its seconds; save it with them")
    return None


def _from_count(count: float) -> float | None:
    if int(count) in SPREADSHEET_DAYS and count % 1:
        return round((SPREADSHEET_EPOCH + timedelta(days=count)).timestamp(), 3)
    return next((count / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 <= count / unit < 4e9), None)


@lru_cache(maxsize=256)
def _minute(text: str, among_words: bool) -> float | None:
    text = text.replace("_", " ")
    year_last = _YEAR_LAST.search(text)
    day_first = year_last is not None and year_last[1] == "."
    moment, other = (_parse(text, among_words, day_first, default) for default in _DEFAULTS)
    if moment is None or other is None:
        return None
    if moment.date() != other.date():
        return 3600.0 * moment.hour + 60 * moment.minute
    if year_last and not day_first:
        moment = _by_weekday(text, {moment, _parse(text, among_words, True, moment) or moment})
    return moment.timestamp() if 1970 < moment.year < 2200 else None


def _parse(text: str, among_words: bool, day_first: bool, default: datetime) -> datetime | None:
    try:
        moment = parser.parse(text, default=default, dayfirst=day_first, fuzzy=among_words, tzinfos=_zone)
        moment.utcoffset()  # raises for an offset of a day or more
    except (ValueError, ArithmeticError):
        return None
    return moment


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """A zone's name may mean several zones, so only UTC and offsets count."""
    return None if offset is None else tz.tzoffset(None, offset)


def _by_weekday(text: str, readings: set[datetime]) -> datetime:
    """Of the ways to read 03/10/2026, the only one, or the one that falls on the weekday in `text`."""
    if len(readings) > 1:
        named = {parser.parserinfo().weekday(word) for word in re.findall(r"[A-Za-z]+", text)}
        readings = {moment for moment in readings if moment.weekday() in named}
    if len(readings) != 1:
        raise UnclearTime("may have the day or the month first; write it as YYYY-MM-DD")
    return readings.pop()


@lru_cache(maxsize=4)  # every format asks about the same line
def is_day(line: str) -> bool:
    """Whether it is a date with no time, as Windows' `date /T` prints."""
    return _DAY_ALONE.fullmatch(line.strip(_DECORATION)) is not None


@lru_cache(maxsize=4)
def is_date_line(line: str) -> bool:
    """Whether it is what `date` prints, with a short caption at most. A job's own dated message is not."""
    text = line.strip(_DECORATION)
    clock = len(text) <= LONGEST_TEXT and (_CLOCK.search(text) or _SHORT_CLOCK.search(text))
    if not clock:
        return bool(re.fullmatch(r"1\d{9}(\.\d+)?", text) or _COLONLESS.fullmatch(text))
    before = text[: clock.start()]
    if not _LINE_END.fullmatch(text, clock.end()) or len(before.split()) > LONGEST_CAPTION + 3:
        return False
    return before.lower().strip(": ") in ("", "time", "timestamp") or _YEAR.search(text) is not None


def has_seconds(line: str) -> bool:
    return _CLOCK.search(line) is not None or _SHORT_CLOCK.search(line) is None


def line_time(line: str, day: str = "") -> float | None:
    """The time of a date line. `day` is an earlier line with the date alone."""
    text = line.strip(_DECORATION)
    if not has_seconds(text):
        text = _SHORT_CLOCK.sub(r"\1:\2:00", text, count=1)
    if day and not _YEAR.search(text):
        text = f"{day.strip(_DECORATION)} {text}"
    words = text.split()
    times = (cell_time(" ".join(words[caption:]).lstrip(_DECORATION)) for caption in range(len(words)))
    return next((time for time in times if time is not None), None)
