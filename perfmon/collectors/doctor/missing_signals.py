"""Which of the diagnosis's signals this machine withholds, and what perfmon does without each."""

import os
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perfmon.collectors.processes.holders import is_local_holder
from perfmon.collectors.processes.signals import wchan_works
from perfmon.collectors.system import procfs
from perfmon.model.devices import gpu_labels, name_labels
from perfmon.model.plausible import plausible_gpu
from perfmon.samples.devices import DeviceStatus, Gpu


class MissingSignal(NamedTuple):
    name: str
    effect: str


def missing_from_kernel(proc: str = "/proc") -> Iterator[MissingSignal]:
    """Tried on perfmon's own process."""
    task = f"{proc}/self/task/{threading.get_native_id()}"
    if not wchan_works():
        yield MissingSignal("wchan", "kinds of wait are told apart less surely")
    if not any(word != b"0" for word in procfs.read_bytes(f"{task}/schedstat").split()):
        yield MissingSignal("schedstat", "time spent waiting for a core is not measured")
    if not procfs.read_bytes(f"{proc}/self/io"):
        yield MissingSignal(
            "/proc/PID/io", "a process's reads and writes, such as a checkpoint's, are not seen"
        )
    if not os.path.exists(f"{task}/children"):
        yield MissingSignal("/proc/PID/task/TID/children", "a trainer's workers may not be found")


def missing_from_drivers(gpus: Sequence[Gpu]) -> Iterator[MissingSignal]:
    labels = gpu_labels(gpus)
    answering = [plausible_gpu(gpu) for gpu in gpus if gpu.status in (DeviceStatus.OK, DeviceStatus.MIG)]

    def name(lacking: list[Gpu]) -> str:
        return name_labels([labels[gpu.id] for gpu in lacking])

    if lacking := [gpu for gpu in answering if gpu.sm_percent is None]:
        yield MissingSignal(f"utilisation of {name(lacking)}", "a job is judged from its processes alone")
    if lacking := [gpu for gpu in answering if gpu.power_watts is None]:
        yield MissingSignal(f"power of {name(lacking)}", "spinning in a collective may pass for work")
    if lacking := [gpu for gpu in answering if gpu.processes is None or gpu.is_used_unlisted]:
        yield MissingSignal(f"the process list of {name(lacking)}", "a device's trainer can only be guessed")
    if lacking := [gpu for gpu in answering if not all(map(is_local_holder, gpu.holders))]:
        effect = "the driver's are the host's, or hidden or gone, so a device's trainer can only be guessed"
        yield MissingSignal(f"local PIDs for {name(lacking)}", effect)
