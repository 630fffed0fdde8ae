"""The real command against stand-ins for amd-smi, xpu-smi, neuron-monitor and hl-smi."""

import contextlib
import importlib.util
import os
import socket
import subprocess
import sys

import pytest

from perfmon.parsers.pbs import parse_jobs
from perfmon.parsers.xpu_smi import parse_ps
from tests.rigs.commands import once, perfmon, refusal, started
from tests.rigs.live_collectors import without_nvml
from tests.rigs.pbs import JOB, Server
from tests.rigs.snapshots import until
from tests.rigs.vendor_tools import NEWER_TOOLS, SimTiles, install
from tests.rigs.workloads import PERFMON, bench_for

READERS = ("amd-smi", "xpu-smi", "neuron-monitor", "hl-smi")
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def node_when(viewer, condition):
    (node,) = until(viewer, lambda nodes: all(map(condition, nodes.values()))).values()
    return node


def statuses(node):
    return {collector["name"]: collector["status"] for collector in node["collectors"]}


@pytest.fixture(scope="module")
def starved():
    """A real loader with one worker, whose device waits half of the time."""
    with contextlib.ExitStack() as stack:
        bench = bench_for(stack, "one-worker-tiles")
        for tool in READERS:  # for an ordinary user to write
            (bench.folder / f"{tool}.calls").touch()
            (bench.folder / f"{tool}.calls").chmod(0o666)
        yield bench, bench.train("one-worker-tiles", "--seconds", 240)


def diagnosed(starved, tools, devices, **settings):
    """The node, once the finding names that many devices. Each tool's first follows the loader."""
    bench, trainer = starved
    for other in ("sntilestat", *READERS):
        (bench.folder / other).unlink(missing_ok=True)
    for tool in tools:
        install(bench.folder, tool).configure(tool, **settings)
    viewer = bench.start([*PERFMON, "--json", "--duration", "60"], stderr=subprocess.PIPE)

    def is_named(node):
        found = [(f["cause"], f["pids"], len(f["devices"])) for f in node["findings"]]
        return found == [("too-few-workers", [trainer.pid], devices)] and len(node["gpus"]) == 2 * len(tools)

    node = node_when(viewer, is_named)
    viewer.terminate()
    return node


@needs_torch
def test_a_starved_loader_is_diagnosed_through_every_tool(starved):
    node = diagnosed(starved, READERS, devices=4)
    assert [(gpu["vendor"], gpu["state"]) for gpu in node["gpus"]] == [
        (vendor, state) for vendor in ("amd", "gaudi", "intel", "neuron") for state in ("stalled", "free")
    ]
    assert node["simulated"]


@needs_torch
def test_where_intel_withholds_utilisation_the_processes_tell(starved):
    held, spare = diagnosed(starved, ["xpu-smi"], devices=0, withheld=True)["gpus"]
    assert (held["sm_percent"], "CAP_PERFMON" in held["note"], spare["state"]) == (None, True, "free")


def test_each_tool_fails_alone_and_recovers(tmp_path):
    tools = install(tmp_path, *NEWER_TOOLS)
    working = {"busy": [95, 0], "processes": [[0, os.getpid()]]}
    for tool in READERS:
        tools.configure(tool, **working)

    def busy(node):
        return sorted(gpu["vendor"] for gpu in node["gpus"] if gpu["sm_percent"] == 95)

    command = [*PERFMON, "--json", "-i", 0.5, "--duration", 90]
    with started(command, tools.environment | without_nvml(tmp_path), stderr=subprocess.PIPE) as viewer:
        node = node_when(viewer, lambda node: len(busy(node)) == 4 and node["verdict"]["state"] == "healthy")
        assert [gpu["label"] for gpu in node["gpus"]][::2] == ["AMD 0", "GAUDI 0", "INTEL 0", "NEURON 0"]
        for tool, fault in {"amd-smi": "garbage", "xpu-smi": "die", "neuron-monitor": "error"}.items():
            tools.configure(tool, fault=fault)
        node = node_when(viewer, lambda node: [*statuses(node).values()].count("failed") == 3)
        assert (busy(node), node["findings"]) == (["gaudi"], [])
        for tool in READERS:
            tools.configure(tool, **working)
        tools.configure("hl-smi", fault="hang")
        node_when(viewer, lambda node: busy(node) == ["amd", "intel", "neuron"])


def test_one_snapshot_does_not_wait_for_a_hung_tool_once_another_has_the_job(tmp_path):
    tools = install(tmp_path, "xpu-smi", "hl-smi")
    tools.configure("xpu-smi", fault="hang")
    tools.configure("hl-smi", busy=[95, 0], processes=[[0, os.getpid()]])
    node = once("-p", os.getpid(), environment=tools.environment | without_nvml(tmp_path))
    assert [gpu["sm_percent"] for gpu in node["gpus"]] == [95, 0]
    assert "no answer in 10 s" not in [collector["message"] for collector in node["collectors"]]


def test_idle_devices_do_not_hide_another_vendors_failed_tool(tmp_path):
    tools = install(tmp_path, "amd-smi", "hl-smi")
    tools.configure("amd-smi", fault="error")
    verdict = once(environment=tools.environment | without_nvml(tmp_path))["verdict"]
    assert verdict["evidence"][0] == "amd-smi: ERROR: the simulated runtime is not running"


def test_doctor_has_a_section_for_each_and_its_bundle_names_nobody(tmp_path):
    tools, server = install(tmp_path, "sntilestat", *NEWER_TOOLS), Server(tmp_path)
    for tool in READERS:
        tools.configure(tool, busy=[95, 0], processes=[[0, os.getpid()]], withheld=True)
    SimTiles(range(4), tmp_path).set_owner(os.getpid(), "alice", "python secretmodel.py")
    server.describe(hosts=["gpu01", socket.gethostname()])
    environment = tools.environment | without_nvml(tmp_path)
    with started(["sleep", 60], {"PBS_JOBID": JOB}):
        text = perfmon("doctor", "--bundle", tmp_path / "bundle.txt", environment=environment).stdout
    sections = {line.split()[0]: " ".join(line.split()[1:]) for line in text.splitlines() if line[:1].strip()}
    assert sections["amd-smi"] == "ok 2 GPUs, driver 6.14.14"
    assert sections["rocm-smi"] == "absent not needed: amd-smi works"
    assert sections["rocm-pcie"].endswith("in sysfs or through rocm-smi, which alone give PCIe traffic")
    assert sections["xpu-smi"].endswith(
        "GPU 0-1: xpu-smi gives utilisation only to root, or with CAP_PERFMON"
    )
    assert sections["neuron-monitor"] == "ok 2 NeuronCores, 1 held"
    assert sections["hl-smi"] == "ok 2 GPUs, driver 1.22.1"
    assert sections["pbs"] == f"ok job {JOB} in the environment of its processes"

    bundle = (tmp_path / "bundle.txt").read_text()
    names = ["alice", "secret", "moonshot", "gpu01", "pbs01", "login1", "SIMSIM", "0123456789abcdef", "00A0"]
    assert [name for name in [*names, str(tmp_path)] if name in bundle] == []
    assert f"{socket.gethostname()}/" not in bundle
    outputs = dict(section.split("\n", 1) for section in bundle.split("\n=== ")[1:])
    (job,) = parse_jobs(outputs["qstat -f -F json ID (ended with status 0)"])
    assert (job.limit_seconds, [share.gpus for share in job.shares.values()]) == (3600, [1, 1])
    assert [each.shares for each in parse_jobs(outputs["qstat -f ID (ended with status 0)"])] == [job.shares]
    assert parse_ps(outputs["xpu-smi ps (ended with status 0)"])[0][1].pid == os.getpid()
    assert "already exists" in refusal("doctor", "--bundle", tmp_path / "bundle.txt")


def test_an_absent_tool_imports_nothing_of_its_own(tmp_path):
    program = (
        "import sys; from perfmon.feeds.local import Settings, local_collectors;"
        "print(*(c.name for c in local_collectors(Settings()) if type(c).__name__ == 'Missing'));"
        "print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env={"PATH": str(tmp_path)}, text=True)
    missing, modules = (set(line.split()) for line in output.splitlines())
    readers = {
        "amd-smi": "parsers.amd_smi",
        "intel-drm": "parsers.drm_fdinfo",
        "neuron-monitor": "parsers.neuron",
        "hl-smi": "parsers.hl_smi",
        "pbs": "parsers.pbs",
    }
    assert "hl-smi" in missing
    assert {f"perfmon.{module}" for name, module in readers.items() if name in missing} & modules == set()
