"""Spinning is lost time, and the devices of a hung or idle run never set the pace."""

import pytest

from perfmon.recording.reader import Recording
from perfmon.samples.devices import Gpus
from tests.rigs.made_up import gpu
from tests.rigs.reporting import data, words
from tests.rigs.standard_node import write_recording


@pytest.mark.parametrize("name", ["ranks-deadlocked", "ranks-one-hung", "worker-hung", "stopped"])
def test_a_job_that_hung_before_the_recording_did_no_work(fixtures, name):
    path = fixtures / "jobs" / f"{name}.jsonl.gz"
    report = data("report", path)
    assert report["summary"].startswith("The job is hung")
    assert report["working_share"] == pytest.approx(0, abs=0.02)
    assert "key s" not in words("report", path, "--full")


def test_a_recording_too_short_to_be_sure_says_what_it_suspects(fixtures, tmp_path):
    recording = Recording(fixtures / "jobs" / "ranks-deadlocked.jsonl.gz")
    start, _ = recording.span()
    early = [sample for sample in recording.samples() if sample.time < start + 6.5]
    report = data("report", write_recording(tmp_path / "run", [early]))
    assert (report["findings"], report["device_percent"]) == ([], pytest.approx(100, abs=1))
    assert report["summary"].startswith("The job may be hung")


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_hang_leads_however_long_the_job_worked(record, goes_on):
    """Two ranks spin at idle power for 40 s, which is 2% of the run."""

    def readings(second, node):
        watts, traffic = (80, 0) if 2000 < second <= 2040 else (600, 50)
        figures = {"power_watts": watts, "power_limit_watts": 700, "memory_busy_percent": traffic}
        return [Gpus(tuple(gpu(index, 100, pid=10 + index, **figures) for index in range(2)))]

    report = data("report", record(readings, range(0, 2101 if goes_on else 2041, 2)))
    assert report["summary"].startswith("The job was hung for a time" if goes_on else "The job is hung")


@pytest.mark.parametrize("name", ["notebook-late", "server-at-rest", "server-light-load"])
def test_idle_devices_do_not_set_the_pace(fixtures, name):
    report = data("report", fixtures / "jobs" / f"{name}.jsonl.gz")
    assert report["summary"].startswith(f"1 GPU worked {report['device_percent']:.0f}% of the time")
