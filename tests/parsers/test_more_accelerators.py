"""The parsers of amd-smi, xpu-smi, DRM fdinfo, Neuron's tools and hl-smi."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers import amd_smi, hl_smi, neuron, xpu_smi
from perfmon.parsers.drm_fdinfo import parse_client
from perfmon.units import GIB, MIB

KEYS = """gpu gpu_data usage gfx_activity value unit power socket_power mem_usage used_vram process_list
process_info pid asic market_name device_list device_id device_level metrics_type neuron_runtime_data report
neuroncore_counters neuroncores_in_use 0 neuroncore_utilization neuron_hardware_info neuron_device_count
neuroncore_per_device_count neuroncore_ids bdf error"""
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["N/A", "", "7", "MB"])
DOCUMENTS = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
)


@given(DOCUMENTS)
def test_any_json_is_survived(document):
    for each in (document, [{"gpu": 0, "usage": document, "process_list": [{"process_info": document}]}]):
        reading = amd_smi.parse_metrics(each, amd_smi.parse_identities(each))
        assert all(0 <= (gpu.sm_percent or 0) <= 100 for gpu in (reading.gpus if reading else ()))
        amd_smi.parse_process_lists(each)
    xpu_smi.parse_discovery({"device_list": [document]})
    xpu_smi.parse_stats({"device_id": 0, "device_level": [document]})
    neuron.parse_addresses([document])
    neuron.Reports().parse({"neuron_runtime_data": [{"pid": 5, "report": document}, document]})


@given(st.text("0123456789,.|%\n\t N/AMiB-²٣"))
def test_any_text_is_survived(text):
    reading = hl_smi.parse_query(f"index, utilization.aip [%]\n{text}")
    assert all(0 <= (gpu.sm_percent or 0) <= 100 for gpu in (reading.gpus if reading else ()))
    hl_smi.parse_process_table(f"Compute Processes{text}")
    xpu_smi.parse_dump_row(["DEVICE", "POWER"], text)
    xpu_smi.parse_ps(f"DeviceID\n{text}")
    parse_client(f"drm-driver: xe\ndrm-client-id: 1\ndrm-pdev: 0000:05:00.0\ndrm-cycles-ccs: {text}")


@pytest.mark.parametrize(
    ("usage", "percent"),
    [
        ({"gfx_activity": {"value": 0, "unit": "%"}}, 0),
        ({"gfx_activity": 35}, 35),
        ({"gfx_activity": {"value": "N/A", "unit": "%"}}, None),
        ({"gfx_activity": "N/A"}, None),
        ({"gfx_activity": {"value": 65535, "unit": "%"}}, None),
        ("N/A", None),
    ],
)
def test_amd_smis_ways_to_say_unknown_are_never_zero(usage, percent):
    (gpu,) = amd_smi.parse_metrics([{"gpu": 0, "usage": usage}]).gpus
    assert gpu.sm_percent == percent


def neuron_report(percents, error=""):
    cores = {str(core): {"neuroncore_utilization": percent} for core, percent in enumerate(percents)}
    counters = {"neuroncores_in_use": cores, "error": error}
    return {
        "neuron_runtime_data": [{"pid": 5, "report": {"neuroncore_counters": counters}}],
        "neuron_hardware_info": {"neuron_device_count": 1, "neuroncore_per_device_count": 2},
    }


def test_a_neuron_core_stays_held_through_a_stall_and_is_unknown_after_an_error():
    reports = neuron.Reports()
    steps = [neuron_report([90, 0]), neuron_report([0, 0]), neuron_report([0, 0], "timed out")]
    cores = [[(core.sm_percent, core.holders, core.vacant) for core in reports.parse(s).gpus] for s in steps]
    assert cores == [
        [(90, (5,), False), (0, (), True)],
        [(0, (5,), False), (0, (), True)],
        [(None, (5,), False), (None, (), False)],
    ]


def test_i915_counts_nanoseconds_and_a_counter_that_falls_gives_nothing():
    def client(nanoseconds):
        head = "drm-driver:\ti915\ndrm-pdev:\t0000:29:00.0\ndrm-client-id:\t7\n"
        return parse_client(f"{head}drm-engine-compute:\t{nanoseconds} ns\ndrm-resident-local0:\t3 MiB\n")

    assert (client(10**9).busy_percent(client(0), 4), client(0).busy_percent(client(9), 4)) == (25, None)
    assert client(0).memory_bytes == 3 * MIB


@pytest.fixture
def real(captures):
    """A capture's text, and its right values by device."""
    expected = json.loads((captures / "more/expected.json").read_text())["files"]
    return lambda name: ((captures / "more" / name).read_text(), expected[name]["devices"])


@pytest.mark.parametrize("name", ["rocm6.2", "rocm7.2-2xr9700"])
def test_real_amd_smi_processes(real, name):
    text, devices = real(f"amd-smi-process-{name}.json")
    lists = amd_smi.parse_process_lists(json.loads(text))
    assert {index: [p.pid for p in own] for index, own in lists.items()} == {
        d["index"]: d["pids"] for d in devices
    }
    assert len(lists) == 1 or {process.memory_bytes for own in lists.values() for process in own} == {None}


def test_real_xpu_smi_lists(real):
    text, devices = real("xpu-smi-discovery-2xmax1100.json")
    assert [gpu.pci_address for gpu in xpu_smi.parse_discovery(json.loads(text))] == [
        d["bdf"] for d in devices
    ]
    text, devices = real("xpu-smi-ps-docs.txt")
    assert [[process.pid for process in own] for own in xpu_smi.parse_ps(text).values()] == [
        d["pids"] for d in devices
    ]


def test_real_fdinfo(real):
    text, (device,) = real("xe-fdinfo-trimmed.txt")
    client = parse_client(text)
    assert (client.address, client.memory_bytes, client.only_draws) == (
        device["bdf"],
        device["mem_used_bytes"],
        False,
    )


def test_real_neuron_ls(real):
    assert neuron.parse_addresses(json.loads(real("neuron-ls-trn1.json")[0])) == dict.fromkeys(
        (0, 1), "0000:00:1e.0"
    )
    assert neuron.parse_addresses(json.loads(real("neuron-ls-trn2-docs.json")[0]))[63] == "0000:f7:00.0"


@pytest.mark.parametrize("name", ["inf1-4procs", "inf2-busy-EDITED"])
def test_real_neuron_cores_add_up_to_their_device(real, name):
    text, (device,) = real(f"neuron-monitor-{name}.jsonl")
    cores = neuron.Reports().parse(json.loads(text)).gpus
    assert [core.sm_percent for core in cores] == pytest.approx(device["core_util_pct"], abs=0.01)
    assert sum(core.memory_used_bytes or 0 for core in cores) == device["mem_used_bytes"]
    assert [pid for core in cores for pid in core.holders] == device["pids"]


def test_a_real_idle_neuron_device_is_vacant(real):
    cores = neuron.Reports().parse(json.loads(real("neuron-monitor-trn1-idle.jsonl")[0])).gpus
    assert [(core.sm_percent, core.vacant, core.memory_total_bytes) for core in cores] == [
        (None, True, 16 * GIB)
    ] * 2


@pytest.mark.parametrize("name", ["8xgaudi1-nounits", "2xgaudi3-noheader"])
def test_real_idle_gaudis_are_vacant(real, name):
    text, devices = real(f"hl-smi-{name}.csv")
    fields = "index,uuid,name,driver_version,memory.total,memory.used,memory.free,power.draw,power.max"
    header = f"{fields},temperature.aip,utilization.aip\n" if "noheader" in name else ""
    cards = hl_smi.parse_query(header + text).gpus
    assert [(card.index, card.sm_percent, card.memory_used_bytes, card.power_watts) for card in cards] == [
        (d["index"], d["util_pct"], d["mem_used_bytes"], d["power_w"]) for d in devices
    ]
    assert all(card.vacant for card in cards)
