"""The real pynvml on simulated GPUs."""

import shutil
import time

import pytest

from perfmon.collectors.nvidia.brakes import BrakeFilter
from perfmon.collectors.nvidia.nvml_history import History
from perfmon.samples.devices import BRAKES, GpuProcess
from perfmon.samples.health import GpuHealth
from perfmon.units import GIB, MIB
from tests.rigs.commands import started
from tests.rigs.live_collectors import live, needs_compiler
from tests.rigs.simgpu import Reason, SimGpu, State, Trait, make_node
from tests.rigs.vendor_tools import install

pytestmark = needs_compiler
NAMES = ["nvml", "nvidia-smi"]
LISTS = ["nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2"]


def node(folder, count=1, without=()):
    environment = make_node(folder, count, without) | {"PATH": str(folder)}
    return environment, [SimGpu(index, folder) for index in range(count)]


def statuses(*expected):
    return lambda gpus: tuple(gpu.status for gpu in gpus) == expected


def test_a_busy_gpu_has_every_figure(tmp_path):
    environment, (sim, _) = node(tmp_path, 2)
    sim.set_owner(4242)
    sim.launch(600, load=0.5)
    sim.throttle(Reason.HARDWARE_THERMAL | Reason.POWER_CAP, 1200)
    with live(environment, NAMES) as run:
        busy, idle = run.gpus(
            "nvml", lambda g: g[0].power_watts == 385 and g[0].processes[0].sm_percent == 100
        )
        assert run.message("nvidia-smi", "absent") == "not needed: NVML works"
        assert run.notes["nvml"]["found"] == "2 GPUs, driver 580.65.06"
    assert (busy.id, busy.pci_address) == ("GPU-00000000-0000-0000-0000-000000000000", "0000:10:00.0")
    assert (busy.sm_percent, busy.power_limit_watts) == (100, 700)
    assert busy.memory_busy_percent in (24, 25)
    assert busy.energy_joules >= 630 * 300
    assert (busy.sm_clock_mhz, busy.max_sm_clock_mhz, busy.memory_clock_mhz) == (1200, 1980, 2619)
    assert busy.clock_reasons == ("power-cap", "hardware-thermal")
    assert set(busy.clock_reasons) & BRAKES == {"hardware-thermal"}
    assert busy.processes == (GpuProcess(4242, 59 * GIB, 100),)
    assert (idle.sm_percent, idle.processes, idle.temperature_celsius, idle.note) == (0, (), 34, None)
    assert (idle.memory_used_bytes, idle.memory_reserved_bytes) == (0, 512 * MIB)  # the reserve is not use


def test_the_first_reading_has_the_drivers_history_and_later_ones_only_what_is_new(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.launch(0.6)
    sim.synchronize(spin=False)
    with live(environment, NAMES) as run:
        (first,) = run.gpus("nvml")
        (later,) = run.gpus("nvml", lambda gpus: gpus[0].recent_sm_percent)
    assert (len(first.recent_sm_percent), first.recent_seconds) == (72, 12)
    assert sum(first.recent_sm_percent) == pytest.approx(0.6 * 6 * 100, abs=101)
    assert later.recent_seconds == pytest.approx(len(later.recent_sm_percent) / 6, abs=0.01)
    assert 100 not in later.recent_sm_percent


def test_history_keeps_only_samples_that_lead_up_to_now():
    now, history = round(time.time() * 1e6), History()
    assert history.take([(now - 300_200_000, 90), (now - 300_000_000, 80)]) == ()  # a ring that stood still
    assert history.take([(now - 9_000_000, 70), (now, 30), (now - 200_000, 20), (now + 1, 900)]) == (20, 30)
    assert (history.period, history.cursor) == (0.2, now)
    assert History().take([(5_000_000, 10), (5_200_000, 20)]) == (10, 20)  # a clock that counts from boot


def test_with_no_new_samples_the_plain_figure_is_used(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.set_traits(Trait.NO_NEW_SAMPLES)
    sim.launch(600)
    with live(environment, NAMES) as run:
        assert run.gpus("nvml", lambda gpus: gpus[0].sm_percent == 100)[0].recent_sm_percent == ()


@pytest.mark.parametrize(("state", "status"), [(State.LOST, "lost"), (State.HUNG, "hung")])
@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_sick_gpu_greys_only_itself_and_recovers(tmp_path, state, status, from_the_start):
    environment, (_, sick, last) = node(tmp_path, 3)
    if from_the_start:
        sick.set_state(state)
    with live(environment, NAMES) as run:
        before = run.gpus("nvml")
        sick.set_state(state)
        run.gpus("nvml", statuses("ok", status, "ok"))
        last.launch(600)
        during = run.gpus("nvml", lambda gpus: gpus[2].sm_percent == 100)
        sick.set_state(State.WORKING)
        after = run.gpus("nvml", statuses("ok", "ok", "ok"))
    assert (during[1].status, during[1].id) == (status, before[1].id)
    assert during[1].note
    assert during[1].sm_percent is during[1].power_watts is during[1].processes is None
    assert after[1].id.endswith("000001")


def test_a_driver_that_hangs_on_all_sixteen_gpus_still_gives_a_reading(tmp_path):
    environment, sims = node(tmp_path, 16)
    with live(environment, NAMES) as run:
        run.gpus("nvml", statuses(*["ok"] * 16))
        for state, status in (State.HUNG, "hung"), (State.WORKING, "ok"):
            for sim in sims:
                sim.set_state(state)
            run.gpus("nvml", statuses(*[status] * 16))
        assert all(sample.status == "ok" for sample in run.samples if sample.source == "nvml")


def test_mig_has_no_utilisation_and_lists_processes_through_its_instances(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.add_process(11, GIB, mig_instance=0)
    sim.add_process(12, 2 * GIB, mig_instance=2)
    sim.launch(600)
    with live(environment, NAMES) as run:
        run.gpus("nvml", statuses("ok"))
        sim.set_traits(Trait.LIST_DENIED)
        sim.partition(3)
        (gpu,) = run.gpus("nvml", statuses("mig"))
    assert (gpu.sm_percent, gpu.recent_sm_percent) == (None, ())
    assert "MIG" in gpu.note
    assert gpu.power_watts > 70
    assert gpu.processes == (GpuProcess(11, GIB), GpuProcess(12, 2 * GIB))
    assert [(i.name, i.memory_used_bytes, i.pids) for i in gpu.mig_instances] == [
        ("1g.10gb", GIB, (11,)),
        ("1g.10gb", 0, ()),
        ("1g.10gb", 2 * GIB, (12,)),
    ]
    assert len({instance.id for instance in gpu.mig_instances}) == 3


def test_a_mig_gpu_that_tells_neither_memory_nor_power_is_not_lost(tmp_path):
    unknown = ["nvmlDeviceGetMemoryInfo", "nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetPowerUsage"]
    environment, sims = node(tmp_path, 2, without=unknown)
    for sim in sims:
        sim.partition(1)
    with live(environment, NAMES) as run:
        assert [(gpu.status, len(gpu.mig_instances)) for gpu in run.gpus("nvml")] == [("mig", 1)] * 2
        assert run.notes["nvml"]["found"].endswith("; GPU 0-1: MIG mode: the driver gives no utilisation")


def test_every_process_of_a_shared_gpu_is_listed_even_from_another_namespace(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.set_owner(4_194_001)  # no such process here
    sim.add_process(12, GIB)
    sim.add_process(13, None)
    with live(environment, NAMES) as run:
        (gpu,) = run.gpus("nvml")
    assert gpu.processes == (
        GpuProcess(4_194_001, 59 * GIB, 0),
        GpuProcess(12, GIB, 0),
        GpuProcess(13, None, 0),
    )


def test_garbage_samples_are_dropped_and_not_clamped(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.set_traits(Trait.GARBAGE_SAMPLES)
    sim.set_owner(50)
    sim.launch(600)
    with live(environment, NAMES) as run:
        (first,) = run.gpus("nvml")
        (gpu,) = run.gpus("nvml", lambda gpus: gpus[0].processes[0].sm_percent == 100)
    assert (len(first.recent_sm_percent), first.recent_sm_percent[0]) == (71, 0)
    assert [process.pid for process in gpu.processes] == [50]


def test_an_old_driver_is_read_through_the_older_functions(tmp_path):
    newer = [
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlDeviceGetTemperatureV",
        "nvmlDeviceGetCurrentClocksEventReasons",
    ]
    absent = ["nvmlDeviceGetSamples", "nvmlDeviceGetTotalEnergyConsumption", "nvmlGpmQueryDeviceSupport"]
    environment, (sim,) = node(tmp_path, without=[*newer, *absent, LISTS[0]])
    sim.set_owner(77)
    sim.throttle(Reason.POWER_BRAKE)
    with live(environment, NAMES) as run:
        (gpu,) = run.gpus("nvml")
        (detail,) = run.gpus("nvml-links")
    assert (gpu.sm_percent, gpu.temperature_celsius, gpu.clock_reasons) == (0, 34, ("power-brake",))
    assert (gpu.memory_used_bytes, gpu.memory_reserved_bytes) == (59 * GIB + 512 * MIB, None)
    assert (gpu.energy_joules, gpu.processes[0].pid) == (None, 77)
    assert (detail.pcie_rx_bytes_per_second, detail.sm_active_percent) == (0, None)


@pytest.mark.parametrize(("without", "cause"), [(LISTS, f"lacks {LISTS[0]}"), ([], "garbles")])
def test_a_list_that_nvml_cannot_give_is_unknown_until_nvidia_smi_gives_it(tmp_path, without, cause):
    environment, (sim,) = node(tmp_path, without=without)
    sim.set_traits(Trait.LIST_GARBLED)
    sim.set_owner(21)
    sim.add_process(22, GIB)
    with live(environment, NAMES) as run:
        (gpu,) = run.gpus("nvml")
        assert (gpu.processes, gpu.sm_percent) == (None, 0)
        assert cause in gpu.note
        install(tmp_path, "nvidia-smi").configure("nvidia-smi", processes=[[0, 21], [0, 22]])
        (gpu,) = run.gpus("nvml", lambda gpus: gpus[0].processes)
    assert ([process.pid for process in gpu.processes], gpu.note) == ([21, 22], None)


def test_no_driver_is_absent(tmp_path):
    with live(node(tmp_path, 0)[0], NAMES) as run:
        assert run.message("nvml", "absent") == "the NVIDIA driver is not loaded"
        assert run.message("nvidia-smi", "absent") == "no nvidia-smi on PATH"


def test_gpm_gives_true_activity_and_traffic(tmp_path):
    environment, (sim, _) = node(tmp_path, 2)
    sim.set_traits(Trait.GPM | Trait.NVLINK)
    sim.launch(600, load=0.5)
    with live(environment, NAMES) as run:
        hopper, older = run.gpus("nvml-links")
    assert (hopper.sm_active_percent, hopper.tensor_active_percent) == (50, 30)
    assert (hopper.float_active_percent, hopper.dram_active_percent) == (10, 25)
    assert hopper.pcie_rx_bytes_per_second == pytest.approx(450 * MIB, abs=1000)
    assert hopper.link_tx_bytes_per_second == pytest.approx(1500 * MIB, abs=1000)
    assert older.sm_active_percent is older.link_rx_bytes_per_second is None


def test_with_gpm_off_traffic_comes_from_the_counters(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.set_traits(Trait.GPM | Trait.NVLINK)
    with live(environment, NAMES, gpm=False) as run:
        (detail,) = run.gpus("nvml-links")
    assert (detail.sm_active_percent, detail.pcie_tx_bytes_per_second) == (None, 0)
    assert detail.link_rx_bytes_per_second == pytest.approx(2 * GIB, rel=0.5)
    assert detail.link_rx_bytes_per_second == pytest.approx(2 * detail.link_tx_bytes_per_second, rel=0.1)


def test_a_brake_is_looked_at_anew_for_each_reading(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.throttle(Reason.HARDWARE_SLOWDOWN)
    with live(environment, NAMES) as run:
        assert run.gpus("nvml")[0].brakes == ("hardware-slowdown",)
        sim.throttle(Reason.NONE)
        gone = time.time()
        later = run.sample("nvml", lambda sample: sample.wall > gone)
        later = run.sample("nvml", lambda sample: sample.reading)  # the one before may have begun earlier
    assert (later.reading.gpus[0].brakes, later.reading.gpus[0].sm_clock_mhz) == ((), 1980)


@pytest.mark.parametrize(
    ("flags", "reported"),
    [
        ("..xxxx....", ".........."),
        (".xxxxxxx..", "......xx.."),
        (".x...x.x.x", ".......x.x"),
        ("xx.", "xx."),
    ],
)
def test_a_brake_counts_once_it_has_lasted_or_come_back(flags, reported):
    brakes = BrakeFilter()
    looks = [("power-cap", "hardware-slowdown") if flag == "x" else ("power-cap",) for flag in flags]
    passed = [brakes.lasting(look, 0.2 * number) for number, look in enumerate(looks)]
    assert "".join("x" if "hardware-slowdown" in each else "." for each in passed) == reported
    assert all("power-cap" in each for each in passed)


@pytest.mark.parametrize("lists_clients", [True, False])
def test_under_mps_the_clients_hold_the_gpu_and_the_server_does_not(tmp_path, lists_clients):
    without = [] if lists_clients else ["nvmlDeviceGetMPSComputeRunningProcesses_v3"]
    environment, (sim,) = node(tmp_path, without=without)
    (tmp_path / "nvidia-cuda-mps-server").symlink_to(shutil.which("sleep"))
    with started([tmp_path / "nvidia-cuda-mps-server", 600]) as server:
        sim.set_owner(server.pid)
        sim.add_mps_client(31, GIB)
        sim.add_process(32, GIB)
        sim.launch(600)
        with live(environment, NAMES) as run:
            (gpu,) = run.gpus("nvml", lambda gpus: gpus[0].sm_percent == 100)
    if lists_clients:
        assert (gpu.holders, gpu.processes[1]) == ((32, 31), GpuProcess(31, GIB, sm_percent=None))
    else:
        assert gpu.processes is None and "MPS server" in gpu.note


def test_a_share_that_is_sampled_under_the_hosts_pid_is_unknown_and_not_zero(tmp_path):
    environment, (sim,) = node(tmp_path)
    sim.set_traits(Trait.HOST_PID_SAMPLES)
    sim.set_owner(50)
    sim.launch(600)
    time.sleep(0.35)  # until the driver's window of samples shows the work
    with live(environment, NAMES) as run:
        assert run.gpus("nvml")[0].processes == (GpuProcess(50, 59 * GIB, sm_percent=None),)


@pytest.mark.parametrize("older", [False, True])
def test_health_has_the_counters_the_link_and_the_xids_of_the_hardware(tmp_path, older):
    environment, (sick, _) = node(tmp_path, 2, without=["nvmlDeviceGetRemappedRows"] * older)
    sick.set_traits(Trait.NVLINK | (Trait.NO_LINK_FIELDS if older else Trait.NONE))
    sick.set_health(ecc_errors=3, remap_pending=1, pcie_width=8, link_errors=70)
    sick.raise_xid(48)  # before perfmon's time
    with live(environment, ["nvml"], every=0.2) as run:
        first, sound = run.gpus("nvml-health")
        for xid in (13, 94, 43, 94):
            sick.raise_xid(xid)
        sick.set_state(State.LOST)
        sick.raise_xid(79)
        lost, _ = run.gpus("nvml-health", lambda gpus: len(gpus[0].events) == 2)
    assert first == GpuHealth(first.id, 3, True, None if older else False, 8, 16, 5, 5, 70)
    assert (sound.uncorrected_errors, sound.remapping_pending, sound.link_errors) == (0, False, None)
    assert [(event.name, event.count) for event in lost.events] == [("Xid 94", 2), ("Xid 79", 1)]
