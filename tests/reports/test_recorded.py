"""Reports of simulated recordings whose true totals are known."""

import csv
import io
import os
import pty
import subprocess
import sys

import pytest

from perfmon.errors import PerfmonError
from perfmon.monitor import Monitor
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpu, GpuDetail, GpuDetails, Gpus, Tile, Tiles
from perfmon.samples.host import CoreTimes, EnergyZone, Host, HostEnergy, Traffic
from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import (
    Footprint,
    Footprints,
    MpiSamples,
    RankSamples,
)
from perfmon.samples.run import RunResult
from perfmon.units import GIB, MIB
from tests.rigs.made_up import START, gpu, process, table
from tests.rigs.reporting import data, fits_one_screen, text, words
from tests.rigs.standard_node import SimulatedNode, write_recording


def test_lost_time_is_split_by_cause_and_findings_are_the_dashboards(record):
    def readings(second, node):
        return [Gpus((gpu(percent=100 if second <= 50 else 40),)), Host("0-7"), *table(second, process(10))]

    path = record(readings)
    report = data("report", path)
    shares = {part["state"]: part["share"] for part in report["gpu_time"]}
    (finding,) = report["findings"]
    assert shares["working"] == pytest.approx(0.7)
    assert shares[finding["cause"]] == pytest.approx(0.3, abs=0.02)
    assert sum(part["device_hours"] for part in report["gpu_time"]) == pytest.approx(100 / 3600)
    assert text("report", path).splitlines()[1] == f"▌ {finding['summary']}"
    healthy = record(
        lambda second, node: readings(0, node)[:2] + table(second, process(10)), range(71), name="after"
    )
    assert data("compare", path, healthy)["findings_gone"] == [finding["cause"]]


def test_a_brief_stall_is_listed_but_does_not_lead(record):
    def readings(second, node):
        return [
            Gpus((gpu(percent=40 if 100 < second < 120 else 100),)),
            Host("0-7"),
            *table(second, process(10)),
        ]

    path = record(readings, range(1001))
    assert "The devices set the pace" in words("report", path)
    assert f"Also {data('report', path)['findings'][0]['cause']} (1%)" in words("report", path)


def test_unknown_is_null_and_a_gap_is_not_counted(record):
    path = record(
        lambda second, node: [Gpus((gpu(percent=None if second % 2 else 90),))],
        [*range(11), *range(500, 511)],
    )
    report = data("report", path)
    for key in (
        "user_seconds",
        "sys_seconds",
        "cpu_efficiency",
        "peak_memory_bytes",
        "energy_joules",
        "request",
    ):
        assert report[key] is None
    assert report["device_percent"] == 90
    assert sum(part["device_hours"] for part in report["gpu_time"]) == pytest.approx(10 / 3600)


def test_energy_across_resets_wraps_and_dies(record):
    def readings(second, node):
        package = (950 + 100 * second) % 3000
        zones = (
            EnergyZone("0", "package-0-die-0", package, 3000),
            EnergyZone("1", "package-0-die-1", package, 3000),  # the same counter again
            EnergyZone("0:0", "core", 50 * second, 262143),
            EnergyZone("0:1", "dram", 10 * (second if second <= 30 else second - 30), 262143),  # a reset
            EnergyZone("2", "psys", 500 * second, 262143),
        )
        reset = 300 * (second + 1000 if second <= 60 else second - 60)
        gpus = (
            gpu(0, energy_joules=reset, power_watts=1),
            gpu(1),
            gpu(2, power_watts=200),
        )  # 1 is a second die
        return [Gpus(gpus), HostEnergy(zones)]

    path = record(readings)
    report = data("report", path)
    assert (report["energy_joules"], report["mean_watts"]) == pytest.approx((61_000, 610))
    assert "1 GPU, 1 GPU power reading, 1 CPU package, 1 DRAM zone" in words("report", path)


def test_another_users_gpu_is_not_the_runs(record):
    def readings(second, node):
        gpus = (
            gpu(0, energy_joules=100 * second),
            gpu(1, 10, pid=99, energy_joules=700 * second),
            gpu(2, 0, pid=None),
        )
        return [Host("0-7"), Gpus(gpus), *table(second, process(10), chosen=True)]

    report = data("report", record(readings))
    assert ([each["id"] for each in report["gpus"]], report["energy_joules"]) == (["GPU-0"], 10_000)


def test_shared_pages_count_once_and_a_reaped_childs_bytes_too(record):
    def readings(second, node):
        alive = second < 50
        parent = process(10, resident_bytes=GIB, read_bytes=0, written_bytes=7 if alive else 7 + 49 * MIB)
        child = process(11, 10, resident_bytes=GIB, read_bytes=0, written_bytes=second * MIB)
        footprints = Footprints((Footprint(10, 0, 600 << 10, 1 << 20), Footprint(11, 0, 600 << 10, 1 << 20)))
        host = Host(
            "0-7", memory_total_bytes=64 * GIB, memory_limit_bytes=2 * GIB, network=Traffic(second * 1000, 0)
        )
        return [host, *table(second, *((parent, child) if alive else (parent,))), footprints]

    path = record(readings)
    report = data("report", path)
    assert (report["peak_memory_bytes"], report["storage"]["written_bytes"]) == (1200 * MIB, 49 * MIB)
    assert report["cpu_efficiency"] == pytest.approx(149 / 800)
    assert report["network"]["read_bytes"] == 100_000
    assert "59% of the cgroup's 2.0 GiB" in words("report", path)
    rows = list(csv.DictReader(io.StringIO(text("report", path, "--format", "csv"))))
    assert len(rows) == 101
    assert [rows[10][key] for key in ("busy_cores", "memory_bytes", "device_percent")] == [
        "2.0",
        str(1200 * MIB),
        "",
    ]


def test_a_burst_is_not_drawn_out_until_the_next_reading(record):
    def readings(second, node):
        return table(second, process(10, read_bytes=MIB * min(second, 1), written_bytes=0))[
            second not in (0, 1, 6) :
        ]

    rows = csv.DictReader(io.StringIO(text("report", record(readings, range(7)), "--format", "csv")))
    assert sum(float(row["read_bytes_per_second"] or 0) for row in rows) == MIB


def test_with_no_process_the_node_is_measured_and_said_to_be(record):
    path = record(lambda second, node: [Host("0-1"), CoreTimes(100 * second, (0, 100 * second, 0))])
    assert "CPU efficiency 50%: 1.0 of 2 cores (whole node)" in words("report", path)


def test_a_job_on_many_nodes_and_the_request_that_fits(record):
    def readings(second, node):
        busy = 3 if node == "sim0" else 2
        gpus = Gpus((gpu(0, 90 + busy, node=node, energy_joules=second), gpu(1, 0, None, node)))
        job = Job(
            "7", cores="0-15", cores_per_task=16, cpu_seconds=busy * second, memory_used_bytes=busy * GIB,
            memory_limit_bytes=64 * GIB, gpu_count=2, gpus=tuple(each.id for each in gpus.gpus), pids=(10,),
        )  # fmt: skip
        details = GpuDetails(
            (GpuDetail(gpus.gpus[0].id, 1e9, 1e9, tensor_active_percent=20, dram_active_percent=70),)
        )
        return [gpus, details, Host("0-63"), Jobs((job,)), *table(second, process(10), cores=busy)]

    path = record(readings, nodes=[f"sim{number}" for number in range(16)])
    report = data("report", path)
    assert report["cpu_efficiency"] == pytest.approx(33 / 256)
    assert report["balance"]["node_busy_cores"] == pytest.approx(
        {"minimum": 2, "mean": 33 / 16, "maximum": 3}
    )
    assert (report["energy_joules"], report["nearer_gpu_roof"]) == (1600, "memory")
    assert {finding["cause"] for finding in report["findings"]} == {"unused-device"}
    assert "--cpus-per-task=3 --mem=4G --gpus-per-node=1" in words("report", path)
    assert fits_one_screen(text("report", path))
    assert text("report", path, "--format", "html").count("<svg") >= 3


def test_tiles_have_six_states(record):
    tiles = Tiles(
        (Tile("/XRDU_0/RDU_0/TILE_0", 8, 90, 1, 1, 0, 0, pid=10), Tile("/XRDU_0/RDU_0/TILE_1", 100, 0)), 1.0
    )
    report = data("report", record(lambda second, node: [tiles]))
    shares = {part["state"]: part["share"] for part in report["tile_time"]}
    assert shares == pytest.approx(
        {"exec": 0.9, "idle": 0.08, "pload": 0.01, "aload": 0.01, "chkpt": 0, "quiesce": 0}
    )


def test_the_time_that_ranks_waited(record):
    def readings(second, node):
        ranks = [process(10 + rank, rank=rank, launch="a") for rank in range(4)]
        samples = tuple(RankSamples(each.pid, 100, 5 if each.rank == 2 else 65) for each in ranks)
        return [Host("0-7"), *table(second, *ranks), MpiSamples(samples)]

    report = data("report", record(readings))
    assert [finding["cause"] for finding in report["findings"]] == ["straggler"]
    assert (report["slow_ranks"], report["waited_seconds"]) == ([2], pytest.approx(180, rel=0.02))
    assert report["ranks"][0] == {
        "rank": 0,
        "node": "sim",
        "wall_seconds": 100,
        "cpu_seconds": 100,
        "mpi_seconds": 65,
    }


def test_counters_and_a_series_from_the_recordings(record):
    def run(cores, real):
        counters = {"cycles": 2e9, "instructions": 3e9, "cache-misses": None}
        result = RunResult("./simulated", 0, real, 8.0, 0.0, counters=counters, cores=cores)
        return record(lambda second, node: [result], [0], name=f"on{cores}")

    one, eight = run(1, 8.0), run(8, 1.6)
    assert "1.50 instructions per cycle" in words("report", one)
    assert "unknown: cache-misses" in words("report", one)
    assert [(each["processors"], each["efficiency"]) for each in data("compare", eight, one)["runs"]] == [
        (1, 1),
        (8, 0.625),
    ]


def test_descendants_that_nobody_waited_for_still_count(record):
    def readings(second, node):
        ending = [RunResult("./simulated", 0, 100.0, 0.5, 0.0, read_bytes=0, written_bytes=0)] * (
            second == 100
        )
        return [*table(second, process(10, read_bytes=0, written_bytes=second), cores=4), *ending]

    report = data("report", record(readings))
    assert (report["user_seconds"], report["cpu_efficiency"], report["storage"]["written_bytes"]) == (
        0.5,
        0.5,
        100,
    )


def test_a_cut_recording_is_reported_with_a_caution(record):
    path = record(lambda second, node: [Gpus((gpu(),))])
    path.write_bytes(path.read_bytes()[:-40])
    assert "Caution 1 gap" in words("report", path)


def test_gpus_that_spin_for_a_starved_one_are_not_working(tmp_path):
    node = SimulatedNode(starved=lambda second, trainer: trainer == 2, in_step=True)
    rounds = list(node.rounds(200))
    path = write_recording(tmp_path / "run", rounds)
    report, monitor = data("report", path), Monitor()
    for samples in rounds:
        for sample in samples:
            monitor.add(sample)
    live = {(finding.cause, *finding.devices) for finding in monitor.snapshot().nodes[0].findings}
    assert {(finding["cause"], *finding["devices"]) for finding in report["findings"]} == live
    shares = {part["state"]: part["share"] for part in report["gpu_time"]}
    assert shares["working"] == pytest.approx(0.425, abs=0.03)
    assert shares["straggler"] == pytest.approx(7 / 8 * 0.575, abs=0.03)
    assert fits_one_screen(text("report", path))
    assert "memory is the largest process's" in words("report", path)


def test_one_starved_gpu_among_many_nodes_leads(tmp_path):
    nodes = [SimulatedNode(f"sim{number}") for number in range(8)]
    nodes[5].starved = lambda second, trainer: trainer == 2
    rounds = zip(*(node.rounds(40) for node in nodes), strict=True)
    path = write_recording(tmp_path / "run", ([sample for each in at for sample in each] for at in rounds))
    assert data("report", path)["summary"].startswith("sim5: GPU 2 is idle")


def test_a_long_recording_shows_progress_on_a_terminal(record):
    path = record(lambda second, node: [Gpus((gpu(),))], range(0, 700, 10))
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "perfmon", "report", path], stdout=subprocess.PIPE, stderr=terminal, check=True
    )
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"Reading" in shown.read(4096)


@pytest.mark.parametrize(("name", "working"), [("straggler-asleep", 0.39), ("straggler-torchrun", 0.31)])
def test_ranks_in_step_work_as_much_as_the_slow_one(fixtures, name, working):
    """Whether the others sleep or spin, and though the stall began before the recording."""
    report = data("report", fixtures / "runs" / f"{name}.jsonl.gz")
    assert min(each["busy_percent"] for each in report["gpus"]) == pytest.approx(100 * working, abs=1)
    assert report["gpu_time"][0]["share"] == pytest.approx(working, abs=0.015)


def test_a_run_too_short_for_a_finding_still_names_the_slow_rank(tmp_path):
    def short_run(in_mpi):
        def readings(second, node):
            ranks = [process(10 + rank, rank=rank, launch="a") for rank in range(2)]
            samples = MpiSamples(tuple(RankSamples(each.pid, 100, in_mpi[each.rank]) for each in ranks))
            return [Host("0-7"), *table(second, *ranks), *[samples] * second]

        rounds = [[*readings(0, "sim"), Tick(1.0)], readings(1, "sim")]  # it ends before the next tick
        samples = [
            [Sample("sim", type(each).__name__, START + second, START + second, each) for each in taken]
            for second, taken in enumerate(rounds)
        ]
        return data("report", write_recording(tmp_path / str(in_mpi), samples))

    report = short_run((81, 1))
    assert (report["findings"], report["slow_ranks"]) == ([], [1])
    assert report["waited_seconds"] == pytest.approx(0.8)
    assert report["summary"] == "The other ranks waited for rank 1"
    assert short_run((9, 2))["slow_ranks"] == []


def ended(record, name, status=0, real=2.0):
    return record(lambda second, node: [RunResult("./simulated", status, real, 1.0, 0.0)], [0], name=name)


@pytest.mark.parametrize("form", ["text", "csv"])
def test_two_runs_are_not_added_up_as_one(record, form):
    with pytest.raises(PerfmonError, match="several runs on sim"):
        text("report", ended(record, "run"), ended(record, "run-2", real=1.0), "--format", form)


def test_compare_says_when_a_time_is_not_that_of_a_whole_run(record):
    good, crashed = ended(record, "good"), ended(record, "crashed", status=3, real=1.0)
    watched = record(lambda second, node: [Gpus((gpu(),))], name="watched")
    assert data("compare", good, good)["notes"] == []
    assert "Caution crashed failed: exit status 3" in words("compare", good, crashed)
    assert "the time of watched is how long the recording lasts" in words("compare", good, watched)
    assert text("compare", good, watched).startswith("good → watched · simulated · ")


def test_what_never_moved_has_no_plot(record):
    host = Host("0-7", network=Traffic(5, 5))
    path = record(lambda second, node: [host, Gpus((gpu(percent=0),)), *table(second, process(10))])
    assert "Devices: % busy" in text("report", path, "--full")
    assert "Network:" not in text("report", path, "--full")


def test_an_idle_start_is_not_taken_for_time_spent_spinning(tmp_path):
    """The GPUs are idle for 100 s, and then work 42.5% of the time, in step with a starved one."""
    node = SimulatedNode(starved=lambda second, trainer: trainer == 2, in_step=True)
    rounds = list(node.rounds(100))
    ids = next(each.reading for each in rounds[0] if isinstance(each.reading, Gpus)).gpus
    idle = Gpus(tuple(Gpu(each.id, each.index, each.name, sm_percent=0) for each in ids))
    first = rounds[0][0]
    before = [
        [Sample(first.node, "sim", first.time - ago, first.wall - ago, each) for each in (idle, Tick(1.0))]
        for ago in range(100, 0, -1)
    ]
    report = data("report", write_recording(tmp_path / "run", before + rounds))
    assert report["gpu_time"][0]["share"] == pytest.approx(0.425 / 2, abs=0.03)


@pytest.mark.parametrize(("busy", "advice"), [(1.66, "no whole core stood idle"), (1.8, "Try more cores")])
def test_a_run_that_leaves_no_whole_core_idle_is_not_told_to_give_one_up(record, busy, advice):
    path = record(lambda second, node: [Host("0-1"), *table(second, process(10, cores="0-1"), cores=busy)])
    assert advice in words("report", path) and "fewer" not in words("report", path)
