import json

from perfmon.parsers.amd_smi import parse_error_counts
from perfmon.samples.devices import Gpus
from perfmon.samples.health import HealthChecks
from tests.rigs.live_collectors import live
from tests.rigs.vendor_tools import install

SOURCES = ["amdgpu", "amd-smi", "rocm-smi"]


def test_it_comes_before_rocm_smi_and_takes_over_from_it_under_the_same_ids(tmp_path):
    tools = install(tmp_path, "amd-smi", "rocm-smi")
    tools.configure("amd-smi", fault="garbage")
    with live(tools.environment, SOURCES) as node:
        before = node.gpus("rocm-smi")
        tools.configure("amd-smi", rocm=6, busy=[70, 0], processes=[[0, 4321]])
        after = node.gpus("amd-smi")
        assert node.message("rocm-smi", "absent") == "not needed: amd-smi works"
        tools.configure("amd-smi", busy=[70, 0], lost=[1])
        node.reading("amd-smi", lambda read: isinstance(read, Gpus) and read.gpus[1].status == "lost")
    assert [gpu.id for gpu in before] == [gpu.id for gpu in after]
    assert [(gpu.sm_percent, gpu.holders, gpu.temperature_celsius) for gpu in after] == [
        (70, (4321,), 48),
        (0, (), 48),
    ]


def test_on_a_node_with_the_tool_and_no_gpu_it_is_absent(tmp_path):
    tools = install(tmp_path, "amd-smi")
    tools.configure("amd-smi", fault="no-driver")
    with live(tools.environment, SOURCES) as node:
        assert node.message("amd-smi", "absent") == "amd-smi finds no AMD GPU"


def test_memory_errors_are_asked_for_rarely(tmp_path):
    tools = install(tmp_path, "amd-smi")
    tools.configure("amd-smi", uncorrected=4)
    with live(tools.environment, SOURCES, every=0.2) as node:
        checks = node.reading("amd-smi", lambda reading: isinstance(reading, HealthChecks))
        ids = [[gpu.id for gpu in node.gpus("amd-smi")] for _ in range(2)][-1]
    assert [(gpu.id, gpu.uncorrected_errors) for gpu in checks.gpus] == [(ids[0], 4), (ids[1], 4)]
    assert sum("--ecc" in call["arguments"] for call in tools.calls("amd-smi")) == 1


def test_a_real_count_of_memory_errors(captures):
    document = json.loads((captures / "more/amd-smi-metric-list-rx6600.json").read_text())
    assert parse_error_counts(document) == {0: 0}
