"""Intel GPUs and Gaudi's holders, on simulated /sys and /proc trees that name real processes."""

import asyncio
import contextlib

import pytest

from perfmon.collectors.base import LatestReadings, Settings
from perfmon.collectors.gaudi.hl_smi import HlSmiCollector
from perfmon.collectors.gpus.readings import Roster
from perfmon.collectors.intel.drm import Cards
from perfmon.collectors.intel.vendor import card_folders
from perfmon.samples.devices import Gpu, GpuProcess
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


@pytest.mark.parametrize(
    ("tiles", "percent", "words"), [(1, 96, "one of"), (2, 48, ""), (None, 48, "mean of")]
)
def test_utilisation_is_that_of_the_tiles_in_use(tmp_path, tiles, percent, words):
    tools = install(tmp_path / "bin", "xpu-smi")
    tools.configure("xpu-smi", busy=[48, 90], processes=[[0, 700], [1, 701]], tiles=tiles)
    with live(tools.environment, ["xpu-smi"], tmp_path) as node:
        half, full = node.gpus("xpu-smi", lambda gpus: gpus[0].sm_percent is not None)
    assert (half.sm_percent, full.sm_percent) == (percent, 90)
    assert words in half.note if words else half.note is None


@pytest.mark.parametrize(("second_tile_kib", "percent"), [(1966, 96), (1 << 20, 48)])
def test_fdinfo_leaves_out_the_engines_of_a_spare_tile(tmp_path, pids, second_tile_kib, percent):
    add_card(tmp_path, 0, FIRST, "xe")
    link(tmp_path / f"proc/{pids[0]}/fd/5", "/dev/dri/renderD128")
    cards = Cards(card_folders(tmp_path), str(tmp_path / "proc"))
    for cycles, total in [(0, 1000), (960, 2000)]:
        text = fdinfo(FIRST, 9, 1 << 20, cycles, total) + f"drm-resident-vram1:\t{second_tile_kib} KiB\n"
        write(tmp_path / f"proc/{pids[0]}/fdinfo", {"5": text})
        (gpu,) = read(cards)
    assert gpu.sm_percent == percent


def test_a_tool_that_stops_between_two_rows_loses_no_gpu_and_needs_no_discovery(tmp_path):
    rows = "DeviceId, GPU Power (W)\n0, 280\n1, 281\n0, 409\n"
    write(tmp_path, {"xpu-smi": f'#!/bin/sh\ntest "$1" = dump && printf "{rows}" && exec sleep 30'})
    (tmp_path / "xpu-smi").chmod(0o755)
    with live({"PATH": f"{tmp_path}:/bin"}, ["xpu-smi"], tmp_path) as node:
        gpus = node.gpus("xpu-smi", lambda gpus: gpus[0].power_watts == 409)
    assert [(gpu.status, gpu.power_watts) for gpu in gpus] == [("ok", 409), ("ok", 281)]


def test_a_gpu_that_is_missing_twice_running_is_lost():
    roster, gpus = Roster("xpu-smi", row_by_row=True), [Gpu("a", 0), Gpu("b", 1)]
    readings = [roster.with_lost(listed) for listed in (gpus, gpus[:1], gpus[:1], gpus)]
    assert [reading[1].status for reading in readings] == ["ok", "ok", "lost", "ok"]
