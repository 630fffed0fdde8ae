"""AMD GPUs through a simulated sysfs tree and a stand-in rocm-smi."""

import contextlib
import os

import pytest
from msgspec.structs import replace

from perfmon.collectors.amd.kfd import Kfd
from perfmon.collectors.amd.stuck_busy import StuckBusyFilter
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.samples.devices import GpuDetail, GpuProcess, Gpus
from perfmon.units import GIB, MIB
from tests.rigs.amd_sysfs import add_card, add_process, write
from tests.rigs.live_collectors import live
from tests.rigs.vendor_tools import install
from tests.rigs.waiting import wait_for

TOOL = "rocm-smi"
NAMES = ["amdgpu", "rocm"]


@pytest.fixture
def tools(tmp_path):
    return install(tmp_path / "bin", TOOL)


@pytest.fixture
def cards(tmp_path):
    return [add_card(tmp_path, index) for index in range(2)]


def test_sysfs_gives_the_figures_and_rocm_smi_only_the_names(tmp_path, tools, cards):
    write(cards[0], {"gpu_busy_percent": 93})
    mi300 = {"power1_average": None, "power1_input": 389_400_000, "temp1_input": None}
    write(cards[1] / "hwmon/hwmon4", mi300)
    add_process(tmp_path, 700, {0: 2 * GIB})
    with live(tools.environment, NAMES, tmp_path) as run:
        reading = run.reading("amdgpu", lambda reading: reading.gpus[0].name)
        assert run.message(TOOL, "absent") == "not needed: amdgpu's sysfs works"
        assert run.gpus("rocm-pcie")[0] == GpuDetail("GPU-00000000000000a0", 256_000, 768_000)
        add_process(tmp_path, 701, {0: GIB, 1: MIB})
        later = run.gpus("amdgpu", lambda gpus: gpus[1].processes)
    first, second = reading.gpus
    assert (first.id, first.vendor, first.pci_address) == ("GPU-00000000000000a0", "amd", "0000:c0:00.0")
    assert (first.name, reading.driver) == ("Simulated Instinct MI210", "6.8.5")
    assert (first.sm_percent, first.memory_busy_percent, first.memory_used_bytes) == (93, 7, 3 * GIB)
    assert (first.power_watts, first.power_limit_watts, first.temperature_celsius) == (212, 300, 51)
    assert (first.sm_clock_mhz, first.max_sm_clock_mhz, first.memory_clock_mhz) == (1650, 1700, 1600)
    assert (second.power_watts, second.temperature_celsius) == (389, 58)
    assert (first.processes, second.processes) == ((GpuProcess(700, 2 * GIB),), ())
    assert later[1].processes == (GpuProcess(701, MIB),)
    assert len(tools.calls(TOOL)) == 1


def test_the_instantaneous_figure_is_sampled_within_an_interval(tmp_path, cards):
    with live({}, ["amdgpu"], tmp_path, interval=1.0) as run:

        def saw_both(gpus):
            return {0, 100} == set(gpus[0].recent_sm_percent)

        def flip():  # a job that works in bursts shorter than the interval
            write(cards[0], {"gpu_busy_percent": 100 - int((cards[0] / "gpu_busy_percent").read_text())})
            return any(s.source == "amdgpu" and saw_both(s.reading.gpus) for s in run.samples)

        wait_for(flip)
        gpu = run.gpus("amdgpu", saw_both)[0]
    assert 0 < gpu.sm_percent < 100
    assert gpu.recent_seconds == pytest.approx(0.2 * len(gpu.recent_sm_percent))


def test_a_second_die_and_a_suspended_gpu_are_unknown_and_not_zero(tmp_path, cards):
    write(cards[0], {"gpu_busy_percent": ""})
    write(cards[1], {"hwmon/hwmon4/power1_average": 0})
    with live({}, ["amdgpu"], tmp_path) as run:
        suspended, second_die = run.gpus("amdgpu")
        assert "; GPU 0: no utilisation: the GPU may be suspended; GPU 1: " in run.notes["amdgpu"]["found"]
    assert (suspended.sm_percent, "suspended" in suspended.note) == (None, True)
    assert (second_die.power_watts, "package" in second_die.note) == (None, True)


@pytest.mark.parametrize("status", ["lost", "hung"])
def test_a_sick_card_greys_only_itself_and_recovers(tmp_path, cards, status):
    with live({}, ["amdgpu"], tmp_path) as run:
        run.gpus("amdgpu")
        if status == "lost":
            write(cards[0], {"gpu_busy_percent": None})
        else:  # opening a FIFO blocks, as a read does during a GPU reset
            os.mkfifo(tmp_path / "fifo")
            os.link(tmp_path / "fifo", tmp_path / "link")
            os.replace(tmp_path / "link", cards[0] / "mem_busy_percent")
        write(cards[1], {"gpu_busy_percent": 60})
        run.gpus("amdgpu", lambda gpus: (gpus[0].status, gpus[1].sm_percent) == (status, 60))
        write(cards[0], {"gpu_busy_percent": 5, "mem_busy_percent": 1})
        if status == "hung":
            os.close(os.open(tmp_path / "fifo", os.O_WRONLY))
        assert run.gpus("amdgpu", lambda gpus: gpus[0].sm_percent == 5)[0].status == "ok"


def test_a_pcie_reading_that_blocks_holds_up_nothing_else(tmp_path, cards):
    write(cards[0], {"pcie_bw": None})
    os.mkfifo(cards[0] / "pcie_bw")
    with live({}, NAMES, tmp_path) as run:
        for _ in range(5):
            assert [gpu.status for gpu in run.gpus("amdgpu")] == ["ok", "ok"]
        assert not any(sample.source == "rocm-pcie" for sample in run.samples)


def test_every_cards_pcie_traffic_is_measured_in_the_same_second(tmp_path, cards):
    for card in cards:
        write(card, {"pcie_bw": None})
        os.mkfifo(card / "pcie_bw")

    def answer(card):
        flags = os.O_WRONLY | os.O_NONBLOCK  # so it does not open until the card's read has begun
        with contextlib.suppress(OSError), open(os.open(card / "pcie_bw", flags), "w") as fifo:
            return fifo.write("1 2 100")

    with live({}, NAMES, tmp_path) as run:
        for card in reversed(cards):
            wait_for(lambda card=card: answer(card))
        assert [detail.pcie_tx_bytes_per_second for detail in run.gpus("rocm-pcie")] == [200, 200]


def test_kfd_sums_partitions_and_leaves_out_hidden_gpus(tmp_path, cards):
    folder = tmp_path / "class/kfd/kfd"
    write(folder, {"topology/nodes/2/properties": ""})  # as a device cgroup hides another job's GPU
    write(folder / "topology/nodes/3", {"gpu_id": 5002, "properties": f"location_id {0xC001}\ndomain 0"})
    add_process(tmp_path, 9, {0: GIB, 2: GIB})
    addresses = {card.name for card in cards}
    assert Kfd(folder, addresses).processes() == {"0000:c0:00.0": (GpuProcess(9, 2 * GIB),)}
    assert Kfd(tmp_path / "none", addresses).processes() == {}


@pytest.mark.parametrize(
    "version", [{}, {"old_keys": True, "lacks": ["--showenergycounter"], "warning": "WARNING: x"}]
)
def test_rocm_smi_stands_in_where_sysfs_has_nothing(tools, version):
    tools.configure(TOOL, busy=[90, 0, 0], processes=[[0, 41], [0, 42], [1, 42]], **version)
    with live(tools.environment, ["amdgpu", TOOL]) as run:
        run.gpus(TOOL)
        first, second, third = run.gpus(TOOL)
        assert run.message("amdgpu", "absent") == "no AMD GPU in /nonexistent/class/drm"
    assert (first.name, first.sm_percent, first.memory_busy_percent) == ("Simulated Instinct MI210", 90, 45)
    assert (first.power_watts, first.energy_joules) == (220, None if version else 5000)
    assert first.processes == (GpuProcess(41, 2 * GIB, name="python"), GpuProcess(42, name="python"))
    assert ([process.pid for process in second.processes], third.processes) == ([42], ())
    assert sum("--showpidgpus" in call["arguments"] for call in tools.calls(TOOL)) == 1


def test_rocm_smi_measures_pcie_in_a_call_of_its_own(tools):
    tools.configure(TOOL, gpus=1)
    with live(tools.environment, NAMES) as run:
        assert run.gpus("rocm-pcie") == (GpuDetail(run.gpus(TOOL)[0].id, pcie_bytes_per_second=12.5 * MIB),)
    assert not any({"--showbw", "--showuse"} <= set(call["arguments"]) for call in tools.calls(TOOL))


def test_a_card_that_rocm_smi_drops_keeps_its_row(tools):
    with live(tools.environment, ["amdgpu", TOOL]) as run:
        run.gpus(TOOL)
        tools.configure(TOOL, lost=[0])
        assert run.gpus(TOOL, lambda gpus: gpus[0].status == "lost")[1].sm_percent == 0
        tools.configure(TOOL)
        assert len(run.gpus(TOOL, lambda gpus: gpus[0].status == "ok")) == 2


def test_rocm_smi_without_a_driver_is_absent_though_it_exits_0(tools):
    tools.configure(TOOL, fault="no-driver")
    with live(tools.environment, NAMES) as run:
        assert run.message(TOOL, "absent") == "rocm-smi finds no amdgpu driver"


@pytest.mark.parametrize(
    "chip", [{"ip_discovery/die/0/GC/0/major": 11}, {"product_name": "Radeon RX 9070 XT"}]
)
def test_a_radeons_unbroken_100_percent_is_unknown(tmp_path, cards, chip):
    write(cards[0], {"gpu_busy_percent": 100} | chip)
    write(cards[1], {"gpu_busy_percent": 100, "ip_discovery/die/0/GC/0/major": 9})
    with live({}, ["amdgpu"], tmp_path) as run:
        radeon, instinct = run.gpus("amdgpu", lambda gpus: gpus[1].recent_sm_percent)
        write(cards[0], {"gpu_busy_percent": 40})
        assert run.gpus("amdgpu", lambda gpus: gpus[0].sm_percent == 40)[0].note is None
        write(cards[0], {"gpu_busy_percent": 100})
        run.gpus("amdgpu", lambda gpus: gpus[0].sm_percent == 100)  # a figure that moves is believed
    assert (radeon.busy_percent, radeon.power_watts, instinct.busy_percent) == (None, 212, 100)
    assert "steady 100%" in radeon.note


def test_a_starved_job_on_a_stuck_radeon_is_told_from_its_processes(fixtures):
    stuck, monitor = StuckBusyFilter(), Monitor()
    radeon = {"vendor": "amd", "name": "Radeon RX 7900 XTX", "sm_percent": 100, "recent_sm_percent": ()}
    causes = set()
    for sample in Recording(fixtures / "runs/one-worker.jsonl.gz").samples():
        if isinstance(sample.reading, Gpus):
            gpus = tuple(stuck.believable(replace(gpu, **radeon)) for gpu in sample.reading.gpus)
            sample = replace(sample, reading=Gpus(gpus))
        if monitor.add(sample):
            (node,) = monitor.snapshot().nodes
            assert node.verdict.state != "healthy"
            causes.update(finding.cause for finding in node.findings)
    assert "too-few-workers" in causes


def test_memory_errors_come_from_either_ras_file(tmp_path, cards):
    add_card(tmp_path, 2)  # a Radeon has neither
    write(cards[0], {"ras/umc_err_count": "ue: 2\nce: 13"})
    write(cards[1], {"ras/aca_umc": "ue: 0\nce: 5\nde: 1"})
    with live({}, ["amdgpu"], tmp_path, every=0.2) as run:
        ids = [gpu.id for gpu in run.gpus("amdgpu")]
        before = run.gpus("amdgpu-health")
        write(cards[1], {"ras/aca_umc": "ue: 3\nce: 5\nde: 1"})
        run.gpus("amdgpu-health", lambda gpus: gpus[1].uncorrected_errors == 3)
        wait_for(lambda: findings_after(run.samples), 10)
    assert [(gpu.id, gpu.uncorrected_errors) for gpu in before] == [(ids[0], 2), (ids[1], 0)]
    (finding,) = findings_after(run.samples)
    assert (finding.devices, finding.evidence) == ((ids[1],), ("3 new uncorrected ECC errors",))


def findings_after(samples):
    monitor = Monitor()
    for sample in list(samples):
        monitor.add(sample)
    return monitor.snapshot().nodes[0].findings
