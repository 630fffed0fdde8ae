import pytest

from perfmon.diagnosis.node import ACCELERATOR_SOURCES
from perfmon.monitor import Monitor
from perfmon.samples import CONNECTING, LINK_SOURCE, Sample
from tests.rigs.standard_node import START, SimulatedNode


@pytest.mark.parametrize(("news", "waits"), [(CONNECTING, True), ("Connection refused", False)])
def test_one_snapshot_waits_for_a_node_that_is_connecting_but_not_for_one_that_is_down(news, waits):
    monitor = Monitor()
    absent = [Sample("up", source, START, START, None, "absent") for source in ACCELERATOR_SOURCES]
    other = Sample("other", LINK_SOURCE, START, START, None, "failed", news)
    for sample in (other, *absent, *SimulatedNode("up").samples(8)):
        monitor.add(sample)
    assert monitor.is_undecided() == waits
