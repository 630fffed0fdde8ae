"""What `perfmon export` says, and how it leaves."""

import re
import shutil
import signal
import socket
import subprocess
import urllib.request

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from perfmon.recording.reader import Recording
from perfmon.unattended.metrics import NodeMetrics
from tests.rigs.commands import perfmon, refusal, started
from tests.rigs.shared_node import shared_rounds
from tests.rigs.simgpu import State
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import PERFMON


def series(text, name):
    """By their labels' values, in the order of the labels' names."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {
        tuple(dict(sorted(s.labels.items())).values()): s.value
        for s in samples
        if s.name == f"perfmon_{name}"
    }


def scrapes(samples):
    metrics, registry = NodeMetrics(), CollectorRegistry()
    registry.register(metrics)
    return [generate_latest(registry).decode() for sample in samples if metrics.add(sample)]


def shared(*arguments, **options):
    return scrapes(sample for samples in shared_rounds(*arguments, **options) for sample in samples)


def test_each_job_has_its_own_findings_and_what_is_in_no_job_has_no_id():
    text = shared(30, lambda second, trainer: trainer > 0 and second > 10, without_job=[2])[-1]
    assert series(text, "finding") == {("too-few-workers", "GPU 1", "2"): 1, ("too-few-workers", "GPU 2"): 1}
    assert series(text, "verdict") == {("1", "healthy"): 1, ("2", "stall"): 1, ("stall",): 1}
    assert series(text, "job_info").keys() == {("1", "user0"), ("2", "user1")}
    busy = series(text, "device_busy_ratio")
    assert busy.keys() == {("GPU 0", "1"), ("GPU 1", "2"), ("GPU 2",)}
    assert busy["GPU 0", "1"] > 0.9 > 0.6 > busy["GPU 1", "2"]
    lost = series(text, "lost_seconds_total")
    assert sum(s for key, s in lost.items() if "GPU 1" in key) == pytest.approx(19 * 0.575, abs=1)
    assert "touch" not in text and "train.py" not in text


def test_series_end_with_their_job():
    texts = shared(60, lambda second, trainer: second % 20 > 5, job_seconds=20)
    for text, ids in ((texts[19], "123"), (texts[39], "456"), (texts[59], "789")):
        assert set(re.findall(r'job_id="(\d+)"', text)) == set(ids)
        assert {key[-1] for key in series(text, "lost_seconds_total")} == set(ids)


@pytest.mark.parametrize("name", ["jobs/ranks-one-hangs", "runs/server-cpu-node", "runs/one-worker"])
def test_counters_never_fall_and_count_nothing_twice(fixtures, name):
    metrics, registry, before = NodeMetrics(), CollectorRegistry(), {}
    registry.register(metrics)
    for sample in Recording(fixtures / f"{name}.jsonl.gz").samples():
        if metrics.add(sample):
            text = generate_latest(registry).decode()
            now = series(text, "lost_seconds_total")
            assert all(now[key] >= seconds for key, seconds in before.items())
            assert "pid" not in text
            before = now
    (monitor,) = metrics.monitors.by_job.values()
    assert sum(before.values()) == pytest.approx(sum(monitor.ledger.lost_totals().values()), abs=0.1)
    assert before


def test_a_scrape_does_not_wait_for_a_hung_driver_and_its_figures_are_left_out(job, tmp_path):
    textfile = tmp_path / "perfmon.prom"
    command = [*PERFMON, "export", "-i", 0.3, "--listen", "0", "--textfile", textfile]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with started(command, job.environment, stderr=subprocess.PIPE) as exporter:
        url = exporter.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")

        def scrape():
            with opener.open(url, timeout=3) as answer:
                return answer.read().decode()

        wait_for(lambda: series(scrape(), "device_power_watts") and series(scrape(), "host_busy_cores"))
        if shutil.which("promtool"):
            subprocess.run(["promtool", "check", "metrics"], input=scrape(), text=True, check=True)
        job.gpu(0).set_state(State.HUNG)
        wait_for(lambda: not series(scrape(), "device_busy_ratio"))
        assert not series(scrape(), "device_power_watts") and series(scrape(), "device_info")
        wait_for(lambda: series(textfile.read_text(), "verdict"))
        exporter.send_signal(signal.SIGTERM)
        assert exporter.wait(15) == 0
    assert not list(tmp_path.glob("perfmon.prom*"))


def test_a_timed_run_leaves_its_file(job, tmp_path):
    perfmon("export", "--textfile", tmp_path / "m.prom", "--duration", 1, environment=job.environment)
    assert ("GPU 0",) in series((tmp_path / "m.prom").read_text(), "device_memory_total_bytes")


def test_refusals(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "does not hold perfmon's metrics" in refusal("export", "--textfile", tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"
    assert "No such file" in refusal("export", "--textfile", tmp_path / "missing/m.prom")
    assert "is not HOST:PORT" in perfmon("export", "--listen", "localhost:70000", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal("export", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
