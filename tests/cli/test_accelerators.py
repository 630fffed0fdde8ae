"""The real command against simulated GPUs behind the real pynvml, and against stand-in vendor tools."""

import contextlib
import json
import os
import subprocess

import pytest

from perfmon.units import GIB
from tests.rigs.live_collectors import needs_compiler, without_nvml
from tests.rigs.simgpu import SimGpu, State, make_node
from tests.rigs.vendor_tools import SimTiles, install
from tests.rigs.workloads import PERFMON

FOREIGN_PID = 4_194_001


def perfmon(environment, *arguments):
    options = {"env": os.environ | environment, "capture_output": True, "text": True, "timeout": 60}
    result = subprocess.run([*PERFMON, *arguments], **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def once(environment):
    (node,) = json.loads(perfmon(environment, "--json", "--once"))["nodes"]
    return node


def statuses(node):
    return {collector["name"]: collector["status"] for collector in node["collectors"]}


@contextlib.contextmanager
def streaming(environment):
    """Gives a function that waits for the next snapshot of the node that meets a condition."""
    argv = [*PERFMON, "--json", "-i", "0.5", "--duration", "90"]
    with subprocess.Popen(argv, env=os.environ | environment, stdout=subprocess.PIPE) as process:
        nodes = (json.loads(line)["nodes"][0] for line in process.stdout)
        try:
            yield lambda condition: next(filter(condition, nodes))
        finally:
            process.kill()


def busy_tiles(tools):
    tiles = SimTiles(range(4), tools.folder, pload=0.03, aload=0.01)
    tiles.set_owner(os.getpid(), "alice", "python train.py")
    tiles.launch(600)


@needs_compiler
def test_one_snapshot_has_every_vendor_and_each_gpu_once(tmp_path):
    tools = install(tmp_path)
    tools.configure("rocm-smi", busy=[90, 0], processes=[[0, os.getpid()]])
    busy_tiles(tools)
    environment = tools.environment | make_node(tmp_path, 8)
    SimGpu(2, tmp_path).set_owner(os.getpid())
    node = once(environment)
    assert (
        sorted(gpu["name"] for gpu in node["gpus"])
        == ["Simulated H100 80GB"] * 8 + ["Simulated Instinct MI210"] * 2
    )
    by_id = {gpu["id"]: gpu for gpu in node["gpus"]}
    assert by_id["GPU-00000000-0000-0000-0000-000000000002"]["memory_used_bytes"] == 59 * GIB
    assert by_id["GPU-00000000000000a0"]["sm_percent"] == 90
    held = {"exec_percent": 96, "pload_percent": 3, "idle_percent": 0, "user": "alice", "pid": os.getpid()}
    assert [held.items() <= tile.items() for tile in node["tiles"]] == [True] * 4 + [False] * 4
    assert os.getpid() in [process["pid"] for process in node["processes"]]
    assert (
        statuses(node).items()
        >= {"nvml": "ok", "nvidia-smi": "absent", "rocm-smi": "ok", "sntilestat": "ok"}.items()
    )


@pytest.mark.parametrize("form", ["stdout", "refused", "no-tiles"])
def test_one_snapshot_waits_for_the_first_tiles(tmp_path, form):
    tools = install(tmp_path, "sntilestat")
    tools.configure("sntilestat", json=form)
    assert len(once(tools.environment | without_nvml(tmp_path))["tiles"]) == 8


def test_without_nvml_the_gpus_come_from_nvidia_smi(tmp_path):
    tools = install(tmp_path, "nvidia-smi")
    tools.configure("nvidia-smi", busy=[80, 0], mig=[1])
    node = once(tools.environment | without_nvml(tmp_path))
    assert [(gpu["status"], gpu["sm_percent"]) for gpu in node["gpus"]] == [("ok", 80), ("mig", None)]


@needs_compiler
def test_sick_gpus_are_unknown_and_never_a_stall_and_the_command_still_ends(tmp_path):
    environment = make_node(tmp_path, 4)
    for index, state in enumerate([State.LOST, State.HUNG, State.MIG, State.WORKING]):
        gpu = SimGpu(index, tmp_path)
        gpu.set_owner(FOREIGN_PID)
        gpu.set_state(state)
    gpu.launch(600)
    node = once(environment)
    assert [(gpu["status"], gpu["sm_percent"] is None) for gpu in node["gpus"]] == [
        ("lost", True),
        ("hung", True),
        ("mig", True),
        ("ok", False),
    ]
    sick = {gpu["id"] for gpu in node["gpus"][:3]}
    assert {each["cause"] for each in node["findings"] if sick & set(each["devices"])} == {"device-fault"}


@needs_compiler
def test_a_fault_greys_only_its_own_source_until_it_recovers(tmp_path):
    tools = install(tmp_path, "sntilestat")
    busy_tiles(tools)
    with streaming(tools.environment | make_node(tmp_path, 1)) as until:
        until(lambda node: node["tiles"] and node["gpus"])
        tools.configure("sntilestat", fault="error")
        node = until(lambda node: statuses(node)["sntilestat"] == "failed")
        assert [tile["exec_percent"] for tile in node["tiles"] if tile["exec_percent"] is not None] == []
        assert (node["gpus"][0]["sm_percent"], node["findings"]) == (0, [])
        tools.configure("sntilestat")
        until(lambda node: node["tiles"] and node["tiles"][0]["exec_percent"] == 96)


def test_tiles_that_stop_working_are_a_finding(tmp_path):
    tools = install(tmp_path, "sntilestat")
    tiles = SimTiles(range(4), tmp_path)
    tiles.set_owner(os.getpid())
    with streaming(tools.environment | without_nvml(tmp_path)) as until:
        until(lambda node: node["tiles"])
        tiles.launch(5)
        (finding, *_) = until(lambda node: node["findings"])["findings"]
    assert "/XRDU_0/RDU_0/TILE_0" in finding["devices"]
    assert "/XRDU_0/RDU_1/TILE_0" not in finding["devices"]  # nobody holds it


def test_doctor_shows_what_ran_and_what_made_no_sense(tmp_path):
    tools = install(tmp_path, "sntilestat", "rocm-smi")
    tools.configure("rocm-smi", fault="garbage")
    text = perfmon(tools.environment | without_nvml(tmp_path), "doctor")
    assert "8 tiles of Simulated DataScale" in text
    assert f"{tmp_path}/sntilestat -i 1" in text
    assert "{not json" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("log", "kind", "figure", "values"),
    [
        ("sntilestat/table.txt", "tiles", "exec_percent", [92.4, 27.1]),
        ("nvidia-smi/query.csv", "gpus", "sm_percent", [97, 12, 95]),
        ("rocm-smi/loop.log", "gpus", "sm_percent", [91, 16]),
    ],
)
def test_replay_opens_a_vendors_log(fixtures, log, kind, figure, values):
    snapshots = map(json.loads, perfmon({}, "replay", str(fixtures / log), "--json").splitlines())
    assert [snapshot["nodes"][0][kind][0][figure] for snapshot in snapshots] == values
