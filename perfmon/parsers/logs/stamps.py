"""The time that `ts`, `docker logs -t` or `echo "$(date) ..."` puts before a line."""

import re
from datetime import date
from typing import NamedTuple

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line
from perfmon.parsers.timestamps import cell_time, is_date_line

_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? "
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}[ T_]|(?:{_WEEKDAY})?(?:{_MONTH} +\d\d?|\d\d? {_MONTH})(?: \d{{4}})? "
)
_CLOCK = (
    r"\d\d:\d\d:\d\d(?:\.\d{1,9})?(?: [AP]M)?(?:Z| ?[-+]\d\d(?::?\d\d)?| (?:UTC|GMT|[A-Z]{1,3}[SDE]T)\b)?"
)
_STAMP = re.compile(rf"\[?((?:{_DATE})?{_CLOCK}|1\d{{9}}(?:\.\d+)?)", re.ASCII)
_YEAR = re.compile(r" 20\d\d\b", re.ASCII)  # `date` prints it last
# After anything else, such as a comma, the time is the first cell of a row.
_END = re.compile(r"\]?:?(?: -(?= )| \|(?= [^|]*$))?(?: (?! *[,;\t])|$)")
_YEARLESS = re.compile(rf"{_MONTH} +\d\d? \d\d:")


class Stamped(NamedTuple):
    stamp: Line
    rest: Line


def split_stamp(line: Line) -> Stamped | None:
    """None for a line that has no time before it, or nothing but one."""
    found = _STAMP.match(line.text)
    if found is None:
        return None
    year = _YEAR.match(line.text, found.end()) if found[1][0].isalpha() else None
    last = (year or found).end()
    end = _END.match(line.text, last)
    if end is None or (not end[0].endswith(" ") and is_date_line(line.text)):
        return None
    return Stamped(
        Line(line.number, line.text[found.start(1) : last]), type(line)(line.number, line.text[end.end() :])
    )


def lacks_year(stamp: Line) -> bool:
    """As `ts` writes it unless told otherwise."""
    return _YEARLESS.match(stamp.text) is not None and not _YEAR.search(stamp.text)


def stamp_time(stamp: Line, saved: date) -> float | None:
    """`saved` is the day on which the file was last written, so no stamp is of a later one."""
    try:
        if not lacks_year(stamp):
            return cell_time(stamp.text)
        times = (cell_time(f"{stamp.text} {year}") for year in (saved.year, saved.year - 1))
        # A day's slack, for a file that was written in another zone.
        return next((time for time in times if time and (date.fromtimestamp(time) - saved).days <= 1), None)
    except PerfmonError as error:
        raise PerfmonError(f"line {stamp.number}: {error}") from error
