"""The job that holds the devices leads its own report."""

import pytest
from msgspec.structs import replace

from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.reports.recorded.steps import StepLog
from perfmon.samples.devices import Gpus
from perfmon.samples.processes import Process, Processes
from tests.rigs.made_up import gpu
from tests.rigs.reporting import data, words
from tests.rigs.standard_node import write_recording

HOLDER = 999_999


def beside_a_gpu_job(path, held_from, parent=1):
    """A real CPU-only trainer whose loader is slow, with a healthy GPU job that is younger."""
    recording = Recording(path)
    start, _ = recording.span()
    for sample in recording.samples():
        reading = sample.reading
        if isinstance(reading, Processes):
            holder = Process(
                HOLDER, reading.uptime // 1e4 * 1e4 + 1e4, parent, "python", "sim", "python gpu_job.py"
            )
            reading = replace(reading, processes=(*reading.processes, holder), chosen=False)
        if sample.source == "clock" and sample.time - start >= held_from:
            yield replace(sample, source="simulated", reading=Gpus((gpu(0, 98, pid=HOLDER),)))
        yield replace(sample, reading=reading)


@pytest.mark.parametrize("held_from", [0, 8])
def test_a_cpu_only_loader_beside_a_gpu_job_does_not_lead(fixtures, tmp_path, held_from):
    alone = fixtures / "runs" / "server-cpu-node.jsonl.gz"
    assert "waits for data" in data("report", alone)["summary"]
    path = write_recording(tmp_path / "run", [list(beside_a_gpu_job(alone, held_from))])
    report = data("report", path)
    assert report["summary"] == "The devices set the pace: 1 GPU busy 98% of the time"
    assert report["command"] == "python gpu_job.py"
    # The rules find the loader's fault only while no job holds the GPU.
    assert [finding["bystander"] for finding in report["findings"]] == [True] * bool(held_from)
    assert ("(in a process with no device)" in words("report", path)) == bool(held_from)


def test_a_bystanders_steps_are_not_the_jobs(fixtures):
    samples = list(Recording(fixtures / "stacks/lightning-worker.jsonl.gz").samples())
    holder = Process(HOLDER, 1.0, 1, "python", "sim", "python gpu_job.py", watched=True)
    monitor, log = Monitor(), StepLog()
    for sample in samples:
        if isinstance(sample.reading, Processes):
            sample = replace(
                sample, reading=replace(sample.reading, processes=(*sample.reading.processes, holder))
            )
        elif isinstance(sample.reading, Gpus):
            sample = replace(sample, reading=Gpus((gpu(0, 98, pid=HOLDER),)))
        if monitor.add(sample):
            log.note(monitor.nodes)
    (node,) = monitor.nodes
    assert any(trainer.progress.steady for trainer in node.processes.trainers.values())
    assert log.steps(samples[0].time) is None and node.steps_per_second() is None
