import asyncio

import pytest

from perfmon.collectors.base import LatestReadings, Settings
from perfmon.collectors.host import topology as module
from perfmon.collectors.host.topology import TopologyCollector
from perfmon.model.devices import gpu_labels
from perfmon.samples.devices import Gpu, Gpus, Tile, Tiles
from perfmon.samples.topology import Endpoint
from tests.rigs.amd_sysfs import write
from tests.rigs.vendor_tools import install

NVIDIA = Gpus(tuple(Gpu(f"GPU-{i}", i, "Simulated", pci_address=f"0000:1{i}:00.0") for i in range(2)), "580")


@pytest.fixture
def collector(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    write(
        tmp_path / "devices/system/node", {"node0/cpulist": "0-7", "node1/cpulist": "8-15", "possible": "0-1"}
    )
    write(tmp_path / "bus/pci/devices", {"0000:10:00.0/numa_node": -1, "0000:11:00.0/numa_node": 1})
    write(tmp_path / "bus/pci/devices", {"0000:5e:00.0/numa_node": 1})
    (tmp_path / "class/infiniband/mlx5_0").mkdir(parents=True)
    (tmp_path / "class/infiniband/mlx5_0/device").symlink_to(tmp_path / "bus/pci/devices/0000:5e:00.0")
    return TopologyCollector(Settings(), LatestReadings(), tmp_path, delay=0)


def read(collector):
    return asyncio.run(collector.read())


def test_the_tool_runs_once_and_its_reading_is_repeated(collector, tmp_path, monkeypatch):
    tools = install(tmp_path / "bin")
    tools.configure("nvidia-smi", nics=1)
    collector.board.post("nvml", NVIDIA)
    monkeypatch.setattr(module, "REPEAT_SECONDS", 0)
    (topology,) = read(collector)
    monkeypatch.setattr(module, "REPEAT_SECONDS", 1000)
    collector.board.withdraw("nvml")
    assert (read(collector), read(collector)) == ([topology], [])
    assert topology.endpoints[1:] == (
        Endpoint(
            "GPU1", {"GPU0": "NV18", "NIC0": "SYS"}, "GPU-1", "Simulated", "580", "0000:11:00.0", 1, "8-15"
        ),
        Endpoint("NIC0", {"GPU0": "PXB", "GPU1": "SYS"}, None, "mlx5_0", None, "0000:5e:00.0", 1, "8-15"),
    )
    assert (len(tools.calls("nvidia-smi")), tools.calls("rocm-smi")) == (1, [])


def test_with_no_tool_devices_are_placed_by_sysfs_as_they_appear(collector):
    (before,) = read(collector)
    assert (before.numa_cores, before.note) == ({0: "0-7", 1: "8-15"}, None)
    collector.board.post("nvml", NVIDIA)
    collector.board.post("sntilestat", Tiles((Tile("/XRDU_0/RDU_1/TILE_0"), Tile("/XRDU_0/RDU_1/TILE_1")), 1))
    (after,) = read(collector)
    assert [(endpoint.label, endpoint.numa_node) for endpoint in after.endpoints] == [
        ("GPU0", None),
        ("GPU1", 1),
        ("mlx5_0", 1),
        ("XRDU_0/RDU_1", None),
    ]
    assert after.note == "no nvidia-smi on PATH"


@pytest.mark.parametrize("lacks", [[], ["--showtopo"]])
def test_amd_cards_are_matched_by_address_and_not_by_number(collector, tmp_path, lacks):
    install(tmp_path / "bin").configure("rocm-smi", lacks=lacks)
    gpus = tuple(Gpu(f"amd-{i}", i, vendor="amd", pci_address=f"0000:c{1 - i}:00.0") for i in range(2))
    collector.board.post("amdgpu", Gpus(gpus))
    first, second, _ = read(collector)[0].endpoints
    assert (first.id, first.numa_node, second.numa_node) == ("amd-0", 1, 0)
    assert first.links == ({} if lacks else {"GPU1": "XGMI"})


def test_on_a_mixed_node_the_labels_are_those_of_the_screen(collector):
    gpus = (Gpu("intel-0", 0, vendor="intel"), Gpu("amd-0", 0, vendor="amd"))
    collector.board.post("both", Gpus(gpus))
    labels = {endpoint.id: endpoint.label for endpoint in read(collector)[0].endpoints if endpoint.id}
    assert labels == {"amd-0": "AMD0", "intel-0": "INTEL0"}
    assert gpu_labels(gpus) == {"amd-0": "AMD 0", "intel-0": "INTEL 0"}


@pytest.mark.parametrize(("fault", "said"), [("hang", "no answer"), ("no-driver", "could not reach")])
def test_a_tool_that_fails_costs_only_the_links(collector, tmp_path, monkeypatch, fault, said):
    monkeypatch.setattr(module, "TOOL_SECONDS", 0.5 if fault == "hang" else 30)
    install(tmp_path / "bin").configure("nvidia-smi", fault=fault)
    collector.board.post("nvml", NVIDIA)
    (topology,) = read(collector)
    assert said in topology.note
    assert (topology.endpoints[1].links, topology.endpoints[1].numa_node) == ({}, 1)
