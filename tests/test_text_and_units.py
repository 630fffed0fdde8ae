import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon import text, units
from perfmon.moments import find_moment, parse_offset


@given(st.text(), st.integers(0, 30))
def test_any_text_becomes_printable_and_fits(words, cells):
    clipped = text.clip(text.plain(words), cells)
    assert clipped.isprintable() and text.width(clipped) <= cells


@given(st.frozensets(st.integers(0, 600)))
def test_core_lists_go_there_and_back(cores):
    assert units.parse_ranges(units.format_ranges(cores)) == cores


def test_figures():
    assert [units.size(n) for n in (None, 0, 1023, 5 << 30)] == ["–", "0 B", "1.0 KiB", "5.0 GiB"]
    assert [units.duration(n) for n in (1.54, 41.4, 600, 9000)] == ["1.5 s", "41 s", "10 min", "2.5 h"]
    assert (units.rate(310e6), units.stopwatch(4360)) == ("310 MB/s", "1:12:40")


@pytest.mark.parametrize(
    "typed", ["5400", "5400s", "90m", "90 min", "1h30m", "1.5H", "1,5h", "90:00", "1:30:00"]
)
def test_offsets(typed):
    assert parse_offset(typed) == 5400


@given(st.text("0123456789:.,-hmsTZ+ ", max_size=25))
def test_a_moment_is_inside_the_recording_or_refused(typed):
    with contextlib.suppress(ValueError):
        assert 1.8e9 <= find_moment(typed, 1.8e9, 1.8e9 + 600) <= 1.8e9 + 600
