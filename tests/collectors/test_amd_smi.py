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
        node.gpus("amd-smi", lambda gpus: gpus[1].status == "lost")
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
