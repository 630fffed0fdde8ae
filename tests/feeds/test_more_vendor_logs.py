"""Saved output of amd-smi, xpu-smi, neuron-monitor and hl-smi."""

import json
from itertools import pairwise
from statistics import fmean

import pytest

import perfmon
from perfmon.errors import PerfmonError
from perfmon.feeds.vendor_logs import LogFile
from perfmon.samples.devices import Gpus
from perfmon.units import GIB, MIB

GAUDI_FIELDS = "index,name,memory.total,memory.used,memory.free,power.draw,temperature.aip,utilization.aip"


def readings(path, columns=None):
    return [sample for sample in LogFile(path, columns).samples() if isinstance(sample.reading, Gpus)]


@pytest.mark.parametrize(
    ("name", "vendor"),
    [
        ("amd-smi-loop.log", "amd"),
        ("amd-smi-watch.json", "amd"),
        ("amd-smi-monitor.csv", "amd"),
        ("xpu-smi-dump.csv", "intel"),
        ("hl-smi.csv", "gaudi"),
        ("neuron-monitor.jsonl", "neuron"),
    ],
)
def test_every_form_gives_the_same_run(fixtures, name, vendor):
    samples = readings(fixtures / "more-accelerators" / name)
    assert [[gpu.sm_percent for gpu in s.reading.gpus] for s in samples] == [[96, 94], [41, 93], [12, 95]]
    assert {(g.vendor, g.memory_used_bytes) for s in samples for g in s.reading.gpus} == {(vendor, 40 * GIB)}
    assert [round(later.time - earlier.time, 1) for earlier, later in pairwise(samples)] == [2, 2]


@pytest.mark.parametrize(
    ("memory", "columns", "used"),
    [
        ("40960 MiB, 57344 MiB", None, None),
        ("40960 MiB, 57344 MiB", GAUDI_FIELDS, 40 * GIB),
        ("97536 MiB, 768 MiB", None, 768 * MIB),
    ],
)
def test_a_gaudi_with_no_header_has_only_the_figures_that_can_be_told(tmp_path, memory, columns, used):
    path = tmp_path / "log"
    path.write_text(f"0, HL-225, 98304 MiB, {memory}, 91 W, 30 C, 4 %\n")
    (card,) = readings(path, columns and columns.split(","))[0].reading.gpus
    assert (card.vendor, card.sm_percent, card.power_watts, card.memory_used_bytes) == ("gaudi", 4, 91, used)


def test_a_share_of_memory_is_kept_without_the_bytes(tmp_path):
    (tmp_path / "log").write_text("DeviceId, GPU Power (W), GPU Memory Utilization (%)\n0, 280, 20.41\n")
    (gpu,) = next(perfmon.replay(tmp_path / "log")).nodes[0].gpus
    assert (gpu.memory_used_percent, gpu.memory_used_bytes) == (20.41, None)


@pytest.mark.parametrize(
    "name", ["neuron-monitor-inf1-4procs.jsonl", "neuron-monitor-inf2-busy-EDITED.jsonl"]
)
def test_a_real_neuron_devices_figures_follow_from_its_cores(captures, name):
    (expected,) = json.loads((captures / "more/expected.json").read_text())["files"][name]["devices"]
    cores = next(perfmon.replay(captures / "more" / name)).nodes[0].gpus
    assert {core.device_index for core in cores} == {expected["index"]}
    assert fmean(core.sm_percent for core in cores) == pytest.approx(expected["util_pct"], abs=0.05)
    assert sum(core.memory_used_bytes or 0 for core in cores) == expected["mem_used_bytes"]
    assert sorted(process.pid for core in cores for process in core.processes) == expected["pids"]


def test_an_intel_gpus_tiles_are_rows_of_their_own(tmp_path):
    rows = "".join(f"10:00:00.000, {row // 2}, {row % 2}, 9{row}.00\n" for row in range(4))
    (tmp_path / "log").write_text(f"Timestamp, DeviceId, TileId, GPU Power (W)\n{rows}")
    (sample,) = readings(tmp_path / "log")
    assert [(gpu.index, gpu.power_watts) for gpu in sample.reading.gpus] == [
        (0, 90),
        (1, 91),
        (2, 92),
        (3, 93),
    ]


def test_a_list_of_processes_says_what_to_save_instead(tmp_path):
    (tmp_path / "log").write_text('[{"gpu": 0, "process_list": []}]\n')
    with pytest.raises(PerfmonError, match="save `amd-smi metric --json`"):
        readings(tmp_path / "log")


@pytest.mark.parametrize(
    "name",
    [
        "amd-smi-metric-8xmi300x.csv",
        "amd-smi-metric-list-rx6600.json",
        "amd-smi-metric-gpu_data-2gpu-EDITED.json",
        "amd-smi-monitor-rocm6.3.csv",
        "amd-smi-monitor-rocm6.4.csv",
        "xpu-smi-dump-aurora-guide.csv",
        "xpu-smi-dump-aurora-busy.csv",
        "xpu-smi-dump-v1.3-docs.csv",
        "xpu-smi-stats-12gb-card.json",
        "hl-smi-8xgaudi1-nounits.csv",
        "hl-smi-2xgaudi3-noheader.csv",
    ],
)
def test_real_output(captures, name):
    expected = json.loads((captures / "more/expected.json").read_text())["files"][name]["devices"]
    samples = readings(captures / "more" / name)
    last = {gpu.index: gpu for sample in samples for gpu in sample.reading.gpus}
    assert [(gpu.index, gpu.sm_percent, gpu.memory_used_bytes, gpu.power_watts) for gpu in last.values()] == [
        (each["index"], each["util_pct"], each["mem_used_bytes"], each["power_w"]) for each in expected
    ]
    if "aurora" in name:
        assert [gpu.memory_used_percent for gpu in last.values()] == [
            each["mem_used_pct"] for each in expected
        ]
    assert name.startswith(samples[0].source)


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("hl-smi-8xgaudi1-nounits.csv", "idle"),
        ("hl-smi-2xgaudi3-noheader.csv", "idle"),
        ("amd-smi-metric-8xmi300x.csv", "idle"),
        ("neuron-monitor-trn1-idle.jsonl", "idle"),
        ("xpu-smi-dump-aurora-guide.csv", "unknown"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no header")
def test_real_devices_that_do_nothing_or_say_nothing_are_never_healthy(captures, name, state):
    assert {snapshot.nodes[0].verdict.state for snapshot in perfmon.replay(captures / "more" / name)} == {
        state
    }


def test_an_idle_gaudi_that_reads_as_busy_is_neither_healthy_nor_stalled(tmp_path):
    (tmp_path / "log").write_text("index, utilization.aip [%], memory.used [MiB]\n" + "0, 15, 512\n" * 30)
    nodes = [snapshot.nodes[0] for snapshot in perfmon.replay(tmp_path / "log")]
    assert {(node.verdict.state, node.gpus[0].sm_percent) for node in nodes} == {("idle", 15)}


def test_a_log_that_stops_between_two_rows_ends_with_every_gpu(tmp_path):
    (tmp_path / "log").write_text("DeviceId, GPU Power (W)\n0, 280\n1, 281\n0, 290\n1, 291\n0, 409\n")
    *_, last = perfmon.replay(tmp_path / "log")
    assert [gpu.power_watts for gpu in last.nodes[0].gpus] == [409, 291]


def test_a_gpu_that_stays_out_of_a_log_loses_its_figures(tmp_path):
    (tmp_path / "log").write_text("DeviceId, GPU Power (W)\n0, 280\n1, 281\n" + "0, 409\n" * 10)
    with pytest.warns(UserWarning, match="no row in 9 intervals"):
        *_, last = perfmon.replay(tmp_path / "log")
    assert [gpu.power_watts for gpu in last.nodes[0].gpus] == [409]
