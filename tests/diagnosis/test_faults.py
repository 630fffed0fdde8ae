"""Failing GPUs, from simulated samples."""

import gzip

import msgspec
import pytest
from msgspec.structs import replace

import perfmon
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess, Gpus
from perfmon.samples.health import DriverEvent, GpuHealth, HealthChecks
from tests.rigs.commands import perfmon as command

SOUND = GpuHealth("GPU-a", 7, False, False, 16, 16, 5, 5, 4000)  # with old errors


def faults(*checks, busy=99, status=DeviceStatus.OK):
    """The findings after these changes to a sound GPU's health, 10 s apart."""
    monitor = Monitor()
    for second in range(10 * len(checks)):
        percent = busy(second) if callable(busy) else busy
        gpu = Gpu("GPU-a", 0, pci_address="0000:3b:00.0", sm_percent=percent, processes=(GpuProcess(9),))
        if second and status != DeviceStatus.OK:
            gpu = gpu.without_figures(status, "GPU is lost")
        readings = [Gpus((gpu,)), Tick(1.0)]
        if second % 10 == 0:
            readings.insert(1, HealthChecks((replace(SOUND, **checks[second // 10]),)))
        for reading in readings:
            monitor.add(Sample("gpu07", "nvml", 1000.0 + second, 1000.0 + second, reading))
    return [each for each in monitor.snapshot().nodes[0].findings if each.cause == "device-fault"]


@pytest.mark.parametrize(
    ("checks", "detail"),
    [
        ([{}, {"uncorrected_errors": 9}], "2 new uncorrected ECC errors"),
        ([{}, {"uncorrected_errors": None}, {"uncorrected_errors": 8}], "1 new uncorrected ECC error"),
        ([{"remapping_pending": True}], "row remapping is pending, so it needs a reset"),
        ([{"remapping_failed": True}], "row remapping has failed, so it needs service"),
        ([{"events": (DriverEvent("Xid 74", "an NVLink error", 3),)}], "Xid 74 (an NVLink error), 3 times"),
        ([{"pcie_width": 4}], "PCIe link at x4 of x16 under load"),
        ([{"pcie_generation": 1}] * 2, "PCIe link at generation 1 of 5 under load"),
        ([{}, {"link_errors": 4100}, {"link_errors": 4300}], "300 NVLink errors within"),
    ],
)
def test_each_fault_comes_with_words_for_the_centre(checks, detail):
    (finding,) = faults(*checks)
    assert finding.devices == ("GPU-a",) and finding.evidence[0].startswith(detail)
    assert f'tell the centre: "gpu07, GPU 0 (0000:3b:00.0): {detail}' in finding.advice


@pytest.mark.parametrize(
    "checks",
    [
        pytest.param([{}] * 3, id="old counts"),
        pytest.param([{}, {"uncorrected_errors": 9}, {"uncorrected_errors": 0}], id="reset"),
        pytest.param([{}, *[{"uncorrected_errors": 9}] * 92], id="long ago"),
        pytest.param([{"events": (DriverEvent("Xid 63", seconds_ago=3600),)}], id="an old event"),
        pytest.param([{"pcie_width": 4}, {}], id="the link is back"),
        pytest.param([{}, {"pcie_generation": 1}], id="the link is still speeding up"),
        pytest.param([{"pcie_width": 0, "max_pcie_generation": None}] * 2, id="an unknown link"),
        pytest.param([{}, {"link_errors": 4500}, {"link_errors": 4500}], id="one burst"),
        pytest.param([{"link_errors": 4000 + n} for n in range(8)], id="the odd error"),
    ],
)
def test_what_is_old_or_ordinary_is_no_fault(checks):
    assert faults(*checks) == []


def test_a_link_is_judged_by_the_load_at_the_time_it_was_read():
    asleep = {"pcie_width": 8, "pcie_generation": 1}
    assert faults(asleep, asleep, busy=0) == []
    assert faults(asleep, asleep, busy=lambda second: 99 if second > 10 else 0) == []
    assert faults({"pcie_generation": 2}, {"pcie_generation": 2}, busy=30) == []
    assert faults(asleep, asleep, busy=lambda second: 99 if second < 5 else 0)


def test_a_check_that_comes_before_the_gpus_first_reading_counts():
    monitor = Monitor()
    gpu = Gpu("GPU-a", 0, sm_percent=99, processes=(GpuProcess(9),))
    for reading in (HealthChecks((replace(SOUND, pcie_width=4),)), Gpus((gpu,)), Tick(1.0)):
        monitor.add(Sample("gpu07", "nvml", 1000.0, 1000.0, reading))
    assert monitor.snapshot().nodes[0].verdict.summary == "GPU 0 has a narrow PCIe link, x4 of x16"


def test_a_lost_gpu_has_its_xid_as_evidence():
    event = DriverEvent("Xid 79", "it has fallen off the bus")
    (finding,) = faults({}, {"events": (event,)}, status=DeviceStatus.LOST)
    assert finding.summary == "GPU 0 is lost, and cannot be judged"
    assert finding.advice.endswith('lost; GPU is lost; Xid 79 (it has fallen off the bus)"')


def with_a_narrow_link(path, choose):
    """The last snapshot with a straggler, where the device that `choose` picks from that finding is at x4."""

    def straggler_in(node):
        return next((each for each in node.findings if each.cause == "straggler"), None)

    *_, before = filter(None, (straggler_in(snapshot.nodes[0]) for snapshot in perfmon.replay(path)))
    checks = HealthChecks((replace(SOUND, id=choose(before), pcie_width=4),))
    monitor = Monitor()
    for sample in Recording(path).samples():
        if monitor.add(sample) and straggler_in(node := monitor.snapshot().nodes[0]):
            last = node
        if isinstance(sample.reading, Gpus):
            monitor.add(replace(sample, source="nvml-health", reading=checks))
    return last, straggler_in(last), before


def test_a_failing_gpu_that_is_the_straggler_is_named_as_the_reason(fixtures):
    node, straggler, before = with_a_narrow_link(
        fixtures / "runs/straggler-heavy.jsonl.gz", lambda slow: slow.devices[0]
    )
    assert "has a narrow PCIe link, x4 of x16, which is why it holds up" in node.verdict.summary
    assert "narrow PCIe link" in straggler.summary and "tell the centre" in straggler.advice
    assert node.verdict.state == "stall"
    assert straggler.lost_seconds == before.lost_seconds


@pytest.mark.parametrize(
    ("name", "choose"),
    [
        ("straggler-heavy.jsonl.gz", lambda slow: slow.waiting_devices[0]),
        ("straggler.jsonl.gz", lambda slow: slow.devices[0]),
    ],
)
def test_a_fault_is_not_blamed_for_another_gpus_lag_or_for_a_slow_loader(fixtures, name, choose):
    node, straggler, before = with_a_narrow_link(fixtures / "runs" / name, choose)
    assert straggler == before
    assert [each.summary.endswith("x4 of x16") for each in node.findings].count(True) == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [("runs/one-worker.jsonl.gz", "too-few-workers"), ("jobs/ranks-deadlock.jsonl.gz", "hang")],
)
def test_a_fault_that_explains_neither_hides_no_stall_and_no_hang(fixtures, tmp_path, name, cause):
    path = tmp_path / "run.jsonl"
    samples = []
    for sample in Recording(fixtures / name).samples():
        samples.append(sample)
        if isinstance(sample.reading, Gpus):
            checks = HealthChecks((replace(SOUND, id=sample.reading.gpus[0].id, remapping_pending=True),))
            samples.append(replace(sample, source="nvml-health", reading=checks))
    header = gzip.decompress((fixtures / name).read_bytes()).partition(b"\n")[0]
    path.write_bytes(b"\n".join([header, *map(msgspec.json.encode, samples), b""]))
    nodes = [snapshot.nodes[0] for snapshot in perfmon.replay(path)]
    *_, node = (node for node in nodes if cause in [finding.cause for finding in node.findings])
    assert [finding.cause for finding in node.findings] == [cause, "device-fault"]
    also = "also, GPU 0 has bad memory still in use"
    assert (node.verdict.state, node.verdict.evidence[0]) == ("stall", also)
    report = perfmon.report(path)
    (leader,) = (finding for finding in report["findings"] if finding["cause"] == cause)
    assert report["summary"].startswith(leader["summary"])
    assert also in command("report", path).stdout
