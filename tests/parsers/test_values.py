import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.errors import PerfmonError
from perfmon.parsers.timestamps import parse_time
from perfmon.parsers.values import amount, json_document, number, pci_address, percentage


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("71.5 W", 71.5),
        ("71,5", 71.5),
        ("(1200Mhz)", 1200),
        ("1,000.25", 1000.25),
        ("1.000,25 W", 1000.25),
        ("9%", 9),
    ],
)
def test_numbers(text, expected):
    assert number(text) == expected


@pytest.mark.parametrize(
    "text", ["[N/A]", "N/A", "-", "", "nan", "inf", "0x74b5", "[Not Supported]", None, True]
)
def test_what_is_no_number_is_unknown(text):
    assert number(text) is None


@pytest.mark.parametrize(
    "text", ["81559", "81,559 MiB", "81.559", "81 559", "81'559", "81559.0", "8.1559E+04"]
)
def test_whole_numbers_survive_a_spreadsheet(text):
    assert amount(text) == 81559


def test_pci_addresses_take_the_kernels_form():
    assert pci_address("00000000:0A:00.0") == pci_address("0000:0a:00.0") == "0000:0a:00.0"
    assert pci_address("[N/A]") is None


def test_json_is_found_behind_a_warning_and_deep_nesting_is_refused():
    assert json_document('WARNING: [x] {y}\n{"a": 1}\nbye') == {"a": 1}
    assert json_document('{"a":' * 100_000) is None


@given(st.text() | st.text("0123456789.,eE-+ %") | st.floats() | st.integers())
def test_any_value_is_in_range_or_unknown(value):
    assert math.isfinite(number(value) or 0)
    assert 0 <= (percentage(value) or 0) <= 100
    assert 0 <= (amount(value) or 0) < 2**63


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-17T14:02:31",
        "20260317 14:02:31",
        "17.03.2026 14:02:31",
        "17/03/2026 14:02:31",
        "3/17/26 2:02:31 PM",
        "Tue Mar 17 14:02:31 CET 2026",
        "17 March 2026 14:02:31",
        "46098.5850810185",
        "2026-03-17_14-02-31",
        "20260317T140231",
        "Tue 17 Mar 2026 02:02:31 PM",
        "Started at 2026-03-17 14:02:31, on a Tuesday",
    ],
)
def test_spellings_of_one_local_time(text):
    assert parse_time(text) == pytest.approx(parse_time("2026/03/17 14:02:31.000"), abs=0.001)


def test_times_with_a_zone_and_without_a_date():
    assert parse_time("2026-03-17T14:02:31.5Z") == parse_time("2026-03-17 09:02:31,5 -05:00") == 1773756151.5
    assert parse_time("Tue Mar 17 17:02:31 +03 2026") == parse_time("2026-03-17 19:32:31+0530") == 1773756151
    assert parse_time("1773756151500") == 1773756151.5
    assert (parse_time("00:01:05"), parse_time("57:59.8"), parse_time("TILE")) == (65, 3479.8, None)


@pytest.mark.parametrize(
    ("text", "said"), [("03/04/2026 14:02:31", "day or the month"), ("3/17/2026 14:02", "seconds")]
)
def test_a_time_that_cannot_be_known_says_why(text, said):
    with pytest.raises(PerfmonError, match=said):
        parse_time(text)
