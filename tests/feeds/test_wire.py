import itertools

from hypothesis import given
from hypothesis import strategies as st

from perfmon.feeds.wire import Unframer, frame
from perfmon.samples import Sample
from tests.rigs.rounds import busy_rounds

ROUNDS = list(busy_rounds(3))
LINES = [frame(samples).splitlines() for samples in ROUNDS]


def rounds_in(lines, unframer=None):
    return list(filter(None, map((unframer or Unframer()).take, lines)))


def test_rounds_arrive_whole_in_lines_that_srun_does_not_cut():
    lines = list(itertools.chain(*LINES))
    assert len(LINES[0]) > 3
    assert max(map(len, lines)) < 1023
    assert rounds_in(lines) == ROUNDS


def test_other_output_is_a_complaint():
    unframer = Unframer()
    lines = (b"Welcome, with no newline" + frame(ROUNDS[0])).splitlines()
    lines.insert(2, b"warning: \xff")
    assert (rounds_in(lines, unframer), unframer.complaint) == (ROUNDS[:1], "warning: \ufffd")
    unframer.take(b"@perfmon2<AAAA>")
    assert "another version" in unframer.complaint


@given(st.integers(1, len(LINES[1]) - 1), st.binary(max_size=20), st.integers(0, 60))
def test_a_damaged_line_costs_only_its_round(place, noise, kept):
    damaged = list(LINES[1])
    damaged[place] = damaged[place][: min(kept, len(damaged[place]) - 8)] + noise
    assert rounds_in([*LINES[0], *damaged, *LINES[2]]) == [ROUNDS[0], ROUNDS[2]]


def test_secrets_do_not_travel():
    ((sample,),) = rounds_in(frame([Sample("n", "s", 1, 1, None, "failed", "x --token y")]).splitlines())
    assert sample.message == "x --token ***"
