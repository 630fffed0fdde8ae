"""What `doctor` says that this machine withholds."""

import os
import threading

from perfmon.collectors.doctor import missing_signals
from perfmon.collectors.doctor.missing_signals import missing_from_drivers, missing_from_kernel
from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess
from tests.rigs.amd_sysfs import write
from tests.rigs.commands import perfmon
from tests.rigs.live_collectors import needs_compiler
from tests.rigs.simgpu import SimGpu, Trait, make_node


def names(missing):
    return [signal.name for signal in missing]


def test_a_kernel_with_every_file_and_one_with_none(tmp_path, monkeypatch):
    task = f"self/task/{threading.get_native_id()}"
    write(tmp_path, {f"{task}/schedstat": "91 5 2", f"{task}/children": "", "self/io": "rchar: 1"})
    monkeypatch.setattr(missing_signals, "wchan_works", lambda: True)
    assert names(missing_from_kernel(str(tmp_path))) == []
    write(tmp_path, {f"{task}/schedstat": "0 0 0", f"{task}/children": None, "self/io": None})
    monkeypatch.setattr(missing_signals, "wchan_works", lambda: False)
    lacking = ["wchan", "schedstat", "/proc/PID/io", "/proc/PID/task/TID/children"]
    assert names(missing_from_kernel(str(tmp_path))) == lacking


def test_a_driver_that_gives_nothing_or_hides_a_working_process():
    gpus = [
        Gpu("a", 0, sm_percent=90, power_watts=300, processes=(GpuProcess(os.getpid()),)),
        Gpu("b", 1),
        Gpu("c", 2, sm_percent=90, power_watts=300, memory_used_bytes=1 << 35, processes=()),
        Gpu("d", 3, status=DeviceStatus.LOST),
    ]
    lacking = ["utilisation of GPU 1", "power of GPU 1", "the process list of GPUs 1-2"]
    assert names(missing_from_drivers(gpus)) == lacking


@needs_compiler
def test_doctor_names_the_gpus_with_no_power_reading_and_with_the_hosts_pids(tmp_path):
    environment = make_node(tmp_path, 2)
    SimGpu(0, tmp_path).set_traits(Trait.WILD_SENSORS)
    SimGpu(1, tmp_path).set_owner(3_999_999)
    signals = perfmon("doctor", environment=environment).stdout.partition("\nsignals")[2]
    assert "lacks   power of GPU 0: " in signals and "lacks   local PIDs for GPU 1: " in signals
