import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers.nvidia_smi import field_name, parse_compute_apps, parse_field_help, parse_gpu, parse_row
from perfmon.samples.devices import GpuProcess
from perfmon.units import MIB


def test_the_process_lists_of_the_captures(captures):
    files = json.loads((captures / "gpu-expected.json").read_text())["files"]
    lists = {name: file["processes"] for name, file in files.items() if file["kind"] == "nvidia-compute-apps"}
    assert len(lists) == 3
    for name, expected in lists.items():
        found = [p for each in parse_compute_apps((captures / name).read_text()).values() for p in each]
        assert [{"pid": p.pid, "name": p.name, "mem_used_bytes": p.memory_bytes} for p in found] == expected


def test_the_error_messages_of_the_captures_are_no_data(captures):
    texts = [path.read_text() for path in (captures / "nvidia-smi").glob("error_*")]
    assert [(parse_compute_apps(text), parse_field_help(text)) for text in texts] == [(None, frozenset())] * 3


def test_a_process_name_may_hold_commas():
    text = "gpu_uuid, pid, process_name, used_memory\nGPU-a, 7, ray::f(a, b), 3 MiB\nGPU-a, 8, x, [N/A]"
    assert parse_compute_apps(text) == {
        "GPU-a": (GpuProcess(7, 3 * MIB, name="ray::f(a, b)"), GpuProcess(8, name="x"))
    }


def test_the_help_offers_every_spelling_of_a_field():
    text = 'Intro\n\n"pci.bus_id" or "gpu_bus_id"\nAn address, as "domain".\n\n"index"\n'
    assert parse_field_help(text) == {"pci.bus_id", "gpu_bus_id", "index"}


@pytest.mark.parametrize("said", ["[GPU is lost]", "[GPU requires reset]", "[Unknown Error]"])
def test_a_lost_gpu(said):
    gpu = parse_gpu(parse_row(["index", "utilization.gpu"], f"3, {said}"))
    assert (gpu.index, gpu.status, gpu.sm_percent) == (3, "lost", None)


@pytest.mark.parametrize("heading", ["power.draw [W]", "power.draw.average [W]", "Power.Draw.Instant"])
def test_power_is_found_under_each_of_its_names(heading):
    assert parse_gpu({"power.draw": "[N/A]"} | {field_name(heading): "88.5 W"}).power_watts == 88.5


@given(st.dictionaries(st.sampled_from(["index", "uuid", "utilization.gpu", "memory.used"]), st.text()))
def test_any_cells_give_a_gpu(row):
    gpu = parse_gpu(row)
    assert gpu.id
    assert gpu.sm_percent is None or 0 <= gpu.sm_percent <= 100
