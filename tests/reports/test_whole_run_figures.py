"""A log's report gives the means of its columns, under a headline that agrees with them."""

import pytest
from msgspec.structs import replace

from perfmon.samples.devices import Gpus
from perfmon.samples.job import Job, Jobs
from tests.rigs.logs import save, stamp
from tests.rigs.made_up import gpu, process, table
from tests.rigs.reporting import data, words

HEADER = "timestamp, index, utilization.gpu [%], power.draw [W]"


def shares(report):
    return {part["state"]: round(100 * part["share"], 1) for part in report["gpu_time"]}


def test_the_first_row_counts_like_every_other(tmp_path):
    rows = [
        f"{stamp(10 * at)}, 0, {busy} %, {5 * busy} W" for at, busy in enumerate([10, 45, 20, 60, 35, 70])
    ]
    report = data("report", save(tmp_path, HEADER, *rows))
    assert report["summary"].startswith("GPU 0 is idle 60% of the time: ")
    assert (report["device_percent"], report["mean_watts"]) == pytest.approx((40, 200))
    assert (report["real_seconds"], report["energy_joules"]) == pytest.approx((50, 50 * 200))
    assert shares(report)["working"] == 40


@pytest.mark.parametrize(
    "name", ["srun-label-rocm.log", "srun-label-two-tasks.csv", "two-nodes-host-column.csv"]
)
def test_the_last_node_of_a_log_is_judged_to_its_end(fixtures, name):
    report = data("report", fixtures / "job-output" / name)
    assert report["summary"].endswith(": GPU 0 is idle 95% of the time: waiting for the host")
    assert shares(report)["host-stall"] > 30


def test_a_node_that_starts_late_takes_nothing_from_anothers_losses(tmp_path):
    def rows(second):
        yield f"a, {stamp(second)}, 0, {40 if second < 100 else 98} %, 300 W"
        if second >= 100:
            yield f"b, {stamp(second)}, 0, 98 %, 300 W"

    path = save(tmp_path, f"host, {HEADER}", *(row for second in range(200) for row in rows(second)))
    report = data("report", path)
    assert report["findings"][0]["lost_seconds"] == pytest.approx(60, abs=2)
    assert report["device_percent"] == pytest.approx(100 * report["working_share"])


def test_the_idlest_gpu_is_in_the_headline(fixtures):
    summary = data("report", fixtures / "job-output" / "gpu-count-changes.log")["summary"]
    assert summary == "GPUs 1-2 are idle 50% to 90% of the time: waiting for the host"


def test_a_recorded_job_is_named_by_its_own_command(record):
    def readings(second, node):
        processes = [
            replace(process(10, watched=True), command="python other.py"),
            replace(process(20, started=2.0, watched=True), command="python mine.py"),
        ]
        gpus = Gpus((gpu(0, pid=10), gpu(1, pid=20)))
        return [gpus, *table(second, *processes), Jobs((Job("4", pids=(20,)),))]

    assert data("report", record(readings, range(5)))["command"] == "python mine.py"


@pytest.mark.parametrize(
    "name", ["ear/job.txt", "ear/nodes.csv", "sambatune/section_report.csv", "ipm/banner.txt"]
)
def test_a_profile_counts_the_lines_that_it_skips(fixtures, tmp_path, name):
    lines = (fixtures / name).read_text().splitlines()
    at = next((at + 1 for at, line in enumerate(lines) if "##IPMv" in line), 1) + 1
    path = save(tmp_path, *lines[:at], "slurmstepd: error: oom-kill", *lines[at:])
    clean, report = data("report", fixtures / name), data("report", path)
    note = f"skipped 1 line with no reading (line {at + 1}: slurmstepd: error: oom-kill)"
    assert "notes" not in clean and report["notes"] == [note]
    assert report["summary"] == clean["summary"] and note in words("report", path)
