import pytest

from perfmon.monitor import Monitor
from perfmon.samples import CONNECTING, LINK_SOURCE, Sample, Sources
from tests.rigs.standard_node import START, SimulatedNode


@pytest.mark.parametrize(("news", "waits"), [(CONNECTING, True), ("Connection refused", False)])
def test_one_snapshot_waits_for_a_node_that_is_connecting_but_not_for_one_that_is_down(news, waits):
    monitor = Monitor()
    absent = [Sample("up", source, START, START, None, "absent") for source in Sources().accelerators]
    other = Sample("other", LINK_SOURCE, START, START, None, "failed", news)
    for sample in (other, *absent, *SimulatedNode("up").samples(8)):
        monitor.add(sample)
    assert monitor.is_undecided() == waits


def test_the_timeline_marks_a_stall_from_its_onset():
    monitor = Monitor(charts=True)
    for sample in SimulatedNode("n", gpus=1, workers=2, starved=lambda second, _: second >= 20).samples(30):
        monitor.add(sample)
    assert [bool(point.cause) for point in monitor.trends("n").points] == [False] * 20 + [True] * 10
