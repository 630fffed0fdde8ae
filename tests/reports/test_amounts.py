import pytest

from perfmon.units import GIB, parse_amount


@pytest.mark.parametrize(
    ("typed", "amount"),
    [
        ("500", 500),
        ("500k", 500e3),
        (" 100 MB ", 100e6),
        ("12b", 12),
        ("2GiB", 2 * GIB),
        ("1.5gi", 1.5 * GIB),
        ("2e11", 2e11),
        ("2E", 2e18),
        (".5T", 5e11),
        *((wrong, None) for wrong in ("", "0", "-1", "1,5G", "1e999", "nan", "2iB", "2GFLOP", "2GB/s")),
    ],
)
def test_sizes(typed, amount):
    assert parse_amount(typed, ("b",)) == amount
