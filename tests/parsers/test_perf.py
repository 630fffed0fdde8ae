import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers import perf


def test_what_could_not_be_counted_is_unknown(fixtures):
    assert perf.parse_counts((fixtures / "perf" / "stat-user.csv").read_text()) == {
        "cycles": 4e6,
        "instructions": 6e6,
        "cache-misses": None,
        "page-faults": None,
        "context-switches": None,
    }


@pytest.mark.parametrize(("name", "switches"), [("user-x.csv", None), ("root-x.csv", 15)])
def test_real_counts(captures, name, switches):
    counts = perf.parse_counts((captures / "perf" / name).read_text())
    assert (counts["page-faults"], counts["cycles"], counts["context-switches"]) == (16708, None, switches)


def test_a_real_refusal(captures):
    assert "no permission" in perf.complaint((captures / "perf" / "user-systemwide-denied.txt").read_text())


@pytest.mark.parametrize("identified", [False, True])
def test_samples(identified):
    attributes = struct.pack(
        "=IHH24xQ", perf.RECORD_ATTRIBUTES, 0, 40, 3 | perf.SAMPLE_IDENTIFIER * identified
    )
    body = bytes(8 * identified) + struct.pack("=QII", 0xABC, 77, 77)
    sample = struct.pack("=IHH", perf.RECORD_SAMPLE, 0, 8 + len(body)) + body
    assert list(perf.parse_samples(perf.MAGIC + bytes(8) + attributes + sample + sample[:-1])) == [
        (77, 0xABC)
    ]


@given(st.binary(max_size=200), st.text())
def test_noise_does_not_crash(data, text):
    assert len(list(perf.parse_samples(perf.MAGIC + data))) <= len(data) // 20
    assert all(count is None or count >= 0 for count in perf.parse_counts(text).values())
    assert "\n" not in perf.complaint(text)
