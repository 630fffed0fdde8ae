"""What a job shows in its first seconds must not earn it advice that is later taken back."""

import pytest

import perfmon


def findings_of(path):
    return [finding for snapshot in perfmon.replay(path) for finding in snapshot.nodes[0].findings]


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("trainer-young-worker", {"checkpoint"}),
        ("lightning-first-validation", {"host-stall", "periodic-pause"}),
    ],
)
def test_no_other_cause_is_named_on_the_way(fixtures, name, causes):
    assert {finding.cause for finding in findings_of(fixtures / "first-signs" / f"{name}.jsonl.gz")} == causes


def test_a_rank_is_not_blamed_for_its_wait_in_a_collective(fixtures):
    findings = findings_of(fixtures / "first-signs" / "ranks-take-turns.jsonl.gz")
    assert {finding.where[0].function for finding in findings if finding.where} == {"count_ngrams"}
