"""Intel GPUs and Gaudi's holders, on simulated /sys and /proc trees that name real processes."""

import asyncio
import contextlib

import pytest

from perfmon.collectors.base import LatestReadings, Settings
from perfmon.collectors.gaudi.hl_smi import HlSmiCollector
from perfmon.collectors.intel.drm import Cards
from perfmon.collectors.intel.vendor import card_folders
from perfmon.samples.devices import GpuProcess
from perfmon.units import GIB, MIB
from tests.rigs.amd_sysfs import write
from tests.rigs.commands import started
from tests.rigs.live_collectors import live
from tests.rigs.vendor_tools import install

FIRST, SECOND = "0000:c0:00.0", "0000:c1:00.0"


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def add_card(sysfs, number, address, driver):
    device = sysfs / "bus/pci/devices" / address
    write(device, {f"drm/renderD{128 + number}/dev": "226"})
    link(device / "driver", sysfs / "bus/pci/drivers" / driver)
    link(sysfs / f"class/drm/card{number}/device", device)
    return sysfs / f"class/drm/card{number}"


@pytest.fixture
def pids():
    """A trainer, and a younger process."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(started(["sleep", 60])).pid for _ in range(2)]


def read(cards):
    async def once():
        try:
            return await cards.read()
        finally:
            cards.close()

    return asyncio.run(once())


def client(pid, size):
    return {"pid": pid, "total_device_memory_buffer_objects/created_bytes": size}


@pytest.fixture
def max_node(tmp_path):
    """As under Intel's out-of-tree i915. The card numbers run against the PCI order."""
    add_card(tmp_path, 0, "0000:00:02.0", "i915")
    add_card(tmp_path, 3, "0000:05:00.0", "ast")
    spare, held = add_card(tmp_path, 1, SECOND, "i915"), add_card(tmp_path, 2, FIRST, "i915")
    for card in (spare, held):
        write(card, {"lmem_total_bytes": 128 * GIB, "lmem_avail_bytes": 100 * GIB})
        write(card / "clients/4", client(700, 2 * MIB))
        write(card / "clients/5", client("<701>", GIB))
        write(card / "device/hwmon/hwmon1", {"name": "i915_gt0", "energy1_input": 5})
        write(card / "device/hwmon/hwmon2", {"name": "i915", "energy1_input": 10, "power1_max": 600 * 10**6})
    write(held / "clients/6", client(700, 20 * GIB))
    return held


def test_sysfs_gives_memory_power_and_holders_but_no_utilisation(tmp_path, max_node):
    cards = Cards(card_folders(tmp_path))
    held, spare = read(cards)
    assert (held.id, held.memory_used_bytes, held.power_limit_watts) == (f"intel-{FIRST}", 28 * GIB, 600)
    assert (held.processes, spare.vacant) == ((GpuProcess(700, 20 * GIB + 2 * MIB),), True)
    assert (held.sm_percent, held.power_watts, "CAP_PERFMON" in held.note) == (None, None, True)
    write(max_node, {"device/hwmon/hwmon2/energy1_input": 10**9})
    assert [gpu.power_watts is None for gpu in read(cards)] == [False, True]


def test_sysfs_stands_in_while_the_tool_fails_under_the_same_ids(tmp_path, max_node):
    tools = install(tmp_path / "bin", "xpu-smi")
    tools.configure("xpu-smi", fault="error")
    with live(tools.environment, ["xpu-smi", "intel-drm"], tmp_path) as node:
        before = node.gpus("intel-drm")
        tools.configure("xpu-smi", busy=[80, 0])
        after = node.gpus("xpu-smi")
        assert node.message("intel-drm", "absent") == "not needed: xpu-smi works"
    assert [gpu.id for gpu in before] == [gpu.id for gpu in after]
    assert (after[0].sm_percent, after[0].holders, after[0].memory_total_bytes) == (80, (700,), 128 * GIB)
    assert ["ps"] not in [call["arguments"] for call in tools.calls("xpu-smi")]


def fdinfo(address, client_id, kib, cycles, total):
    lines = {"driver": "xe", "client-id": client_id, "pdev": address, "resident-vram0": f"{kib} KiB"}
    lines |= {"cycles-ccs": cycles, "total-cycles-ccs": total, "engine-capacity-ccs": 2}
    return "".join(f"drm-{name}:\t{value}\n" for name, value in lines.items())


def test_fdinfo_counts_a_client_once_though_a_worker_inherits_it(tmp_path, pids):
    add_card(tmp_path, 0, FIRST, "xe")
    add_card(tmp_path, 1, SECOND, "xe")

    def advance(cycles, total):
        for pid in pids:
            files = {"5": fdinfo(FIRST, 9, 1 << 20, cycles, total), "6": fdinfo(SECOND, 10, 1966, 0, total)}
            write(tmp_path / f"proc/{pid}/fdinfo", files)

    for pid in pids:
        link(tmp_path / f"proc/{pid}/fd/5", "/dev/dri/renderD128")
        link(tmp_path / f"proc/{pid}/fd/6", "/dev/dri/renderD129")
    cards = Cards(card_folders(tmp_path), str(tmp_path / "proc"))
    advance(100, 1000)
    assert [gpu.sm_percent for gpu in read(cards)] == [None, None]
    advance(1300, 2000)
    used, opened = read(cards)
    assert (used.sm_percent, used.processes) == (60, (GpuProcess(pids[0], GIB, 60),))
    assert (opened.sm_percent, opened.processes, opened.vacant) == (None, None, False)  # others may use it


def test_a_gaudis_holder_is_found_by_its_open_file_where_the_tool_names_none(tmp_path, pids, monkeypatch):
    tools = install(tmp_path / "bin", "hl-smi")
    tools.configure("hl-smi", busy=[90, 90], processes=[[0, 1], [1, pids[0]]], hidden=True)
    monkeypatch.setenv("PATH", tools.environment["PATH"])
    link(tmp_path / "class/accel/accel5/device", tmp_path / SECOND)
    for pid in pids:
        link(tmp_path / f"proc/{pid}/fd/7", "/dev/accel/accel5")
    collector = HlSmiCollector(Settings(), LatestReadings(), tmp_path, str(tmp_path / "proc"))
    (reading,) = read(collector)
    strangers, ours = reading.gpus
    assert (strangers.processes, strangers.vacant, ours.holders) == (None, False, (pids[0],))
