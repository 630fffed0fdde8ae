"""The rules on recordings of the diagnosis benchmark: real PyTorch loaders on simulated devices."""

from itertools import groupby

import pytest

from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from tests.rigs.scenarios import SCENARIOS


def play(fixtures, name):
    monitor, tops = Monitor(), []
    for sample in Recording(fixtures / "runs" / f"{name}.jsonl.gz").samples():
        if monitor.add(sample):
            tops.append(next((found[0] for found in monitor.findings.values()), None))
    return monitor, tops


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if not scenario.cause])
def test_a_healthy_run_has_no_finding(fixtures, name):
    monitor, tops = play(fixtures, name)
    assert len(tops) > 10 and not any(tops) and not monitor.episodes


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.cause])
def test_the_planted_cause_is_named_and_holds(fixtures, name):
    scenario = SCENARIOS[name]
    _, tops = play(fixtures, name)
    causes = [finding and finding.cause for finding in tops]
    assert causes[-1] == scenario.cause and tops[-1].evidence and tops[-1].advice
    changes = [cause for cause, _ in groupby(causes) if cause not in (None, "host-stall")]
    assert changes.count(scenario.cause) <= 1
    if not scenario.periodic and not scenario.leak_mib:
        assert set(causes[7:]) == {scenario.cause}


@pytest.mark.parametrize("name", ["checkpoint", "epochs"])
def test_periodic_dips_are_one_episode_with_a_period(fixtures, name):
    monitor, _ = play(fixtures, name)
    (episode,) = (each for each in monitor.episodes if each.cause == SCENARIOS[name].cause)
    assert episode.dips >= 3 and 3 < episode.period < 6


def test_a_mild_loss_does_not_take_the_headline_from_a_leak(fixtures):
    monitor, _ = play(fixtures, "leak-mild-loss")
    (node,) = monitor.snapshot().nodes
    assert [(finding.cause, finding.mild) for finding in node.findings] == [
        ("memory-growth", False),
        ("main-process", True),
    ]
    assert "will reach the memory limit" in node.verdict.summary


def test_attaching_to_a_stall_never_begins_with_healthy(fixtures):
    for name in ("one-worker", "straggler", "straggler-asleep"):
        monitor = Monitor()
        samples = Recording(fixtures / "runs" / f"{name}.jsonl.gz").samples()
        states = {monitor.snapshot().nodes[0].verdict.state for sample in samples if monitor.add(sample)}
        assert states == {"starting", "stall"}, name


def test_the_time_that_peers_wait_for_a_straggler_is_counted_once(fixtures):
    monitor, _ = play(fixtures, "straggler-asleep")
    assert sorted(episode.cause for episode in monitor.episodes) == ["straggler", "too-few-workers"]


def test_workers_are_counted_and_worded_as_what_they_are(fixtures):
    def last(name):
        monitor, tops = play(fixtures, name)
        (loader,) = (process.loader for process in monitor.snapshot().nodes[0].processes if process.loader)
        return loader, tops[-1]

    loader, _ = last("one-worker-validation")
    assert (loader.workers, loader.idle_workers) == (1, 4) and loader.running_percent > 80
    loader, finding = last("one-worker-unnamed")
    assert loader.guessed and "presumed worker" in finding.evidence[1]
    assert "--num-workers" in last("one-worker-tiles")[1].advice
    assert "no accelerator reading" in last("one-worker-mig")[1].evidence[-1]
    assert "pinned" in last("pinned-workers")[1].evidence[-1]
    assert "quota" in last("quota")[1].evidence[-1]
    assert "other processes" in last("neighbours")[1].evidence[-1]
