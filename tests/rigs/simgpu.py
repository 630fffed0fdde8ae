#!/usr/bin/env python3
"""Simulated GPUs: a workload drives them, and nvml_sim.c reports them through the real pynvml.

eval "$(simgpu.py DIR 8)"     builds the library, makes 8 idle GPUs, exports the two variables
"""

from __future__ import annotations

import mmap
import os
import shlex
import struct
import subprocess
import sys
import time
from collections.abc import Iterable
from enum import IntEnum, IntFlag
from pathlib import Path

HEADER = struct.Struct("IIQd")  # state, pid, span count, load-weighted busy seconds
SPAN = struct.Struct("ddd")  # start, end, share of the power range drawn
SPANS = 4096
FOREVER = 1e18
# After the spans: clock reasons (8 bytes); SM clock, traits, MIG instances, other processes (4 each).
REASONS_AT = HEADER.size + SPAN.size * SPANS
CLOCK_AT, TRAITS_AT, MIG_AT, OTHER_COUNT_AT, OTHERS_AT = range(REASONS_AT + 8, REASONS_AT + 28, 4)
PROCESS = struct.Struct("IQII")  # pid, bytes, GPU instance, compute instance
MAX_OTHERS = 16
MPS_CLIENT = 2**32 - 2  # in place of a process's GPU instance
# After the processes, 4 bytes each: these figures, a count of Xid events, and a ring of them.
HEALTH = ("ecc_errors", "remap_pending", "remap_failed", "pcie_width", "pcie_generation", "link_errors")
HEALTH_AT = OTHERS_AT + PROCESS.size * MAX_OTHERS
XID_COUNT_AT = HEALTH_AT + 4 * len(HEALTH)
MAX_XIDS = 16
SOURCE = Path(__file__).with_name("nvml_sim.c")


class State(IntEnum):
    WORKING = 0
    LOST = 1
    MIG = 2
    HUNG = 3


class Reason(IntFlag):
    """Why the clocks are low, as NVML numbers it."""

    NONE = 0
    IDLE = 0x1
    POWER_CAP = 0x4
    HARDWARE_SLOWDOWN = 0x8
    SOFTWARE_THERMAL = 0x20
    HARDWARE_THERMAL = 0x40
    POWER_BRAKE = 0x80


class Trait(IntFlag):
    """What a GPU has, or what its driver gets wrong. A new GPU has none."""

    NONE = 0
    GPM = 1
    NVLINK = 2
    GARBAGE_SAMPLES = 4
    NO_NEW_SAMPLES = 8
    LIST_DENIED = 16  # the whole GPU's process list needs privileges, as under MIG
    LIST_GARBLED = 32  # the driver's process entries are longer than the binding's
    HOST_PID_SAMPLES = 64  # it lists a container's PIDs, but samples their use under the host's
    NAME_GARBLED = 128  # its name is not UTF-8
    WILD_SENSORS = 256  # 3,700,000 W and 511 degrees
    NO_LINK_FIELDS = 512  # NVLink's errors come only through the older function


def make_node(folder: Path, gpus: int, without: Iterable[str] = (), source: Path = SOURCE) -> dict[str, str]:
    """Create idle GPUs in `folder`; return the environment in which NVML clients see them.

    The library lacks the symbols named in `without`, as an old driver does.
    """
    folder.mkdir(parents=True, exist_ok=True)
    renames = [f"-D{symbol}=missing_{symbol}" for symbol in without]
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(["gcc", "-shared", "-fPIC", "-O1", *renames, "-o", library, source], check=True)
    for index in range(gpus):
        (folder / f"gpu{index}").write_bytes(bytes(XID_COUNT_AT + 4 + 4 * MAX_XIDS))
    return {"NVML_SIM": str(folder), "LD_LIBRARY_PATH": str(folder)}


class SimGpu:
    """One GPU's work queue. As with CUDA, `launch` returns at once and `synchronize` waits."""

    def __init__(self, index: int = 0, folder: Path | None = None) -> None:
        with open(Path(folder or os.environ["NVML_SIM"], f"gpu{index}"), "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self._free_at = 0.0

    def set_state(self, state: State) -> None:
        struct.pack_into("I", self._memory, 0, state)

    def set_owner(self, pid: int) -> None:
        """List `pid` as the GPU's compute process; 0 for none."""
        struct.pack_into("I", self._memory, 4, pid)

    def add_process(self, pid: int, memory_bytes: int | None, mig_instance: int | None = None) -> None:
        """List a process beside the owner. It holds memory and runs nothing."""
        (count,) = struct.unpack_from("I", self._memory, OTHER_COUNT_AT)
        memory = 2**64 - 1 if memory_bytes is None else memory_bytes
        instance = 2**32 - 1 if mig_instance is None else mig_instance
        PROCESS.pack_into(self._memory, OTHERS_AT + PROCESS.size * count, pid, memory, instance, 0)
        struct.pack_into("I", self._memory, OTHER_COUNT_AT, count + 1)

    def add_mps_client(self, pid: int, memory_bytes: int) -> None:
        """The owner is then the MPS server, to which the driver credits the work."""
        self.add_process(pid, memory_bytes, MPS_CLIENT)

    def set_health(self, **figures: int) -> None:
        """Any of HEALTH. A sound link is x16 and of generation 5, and its errors need Trait.NVLINK."""
        for name, value in figures.items():
            struct.pack_into("I", self._memory, HEALTH_AT + 4 * HEALTH.index(name), value)

    def raise_xid(self, xid: int) -> None:
        (count,) = struct.unpack_from("I", self._memory, XID_COUNT_AT)
        struct.pack_into("I", self._memory, XID_COUNT_AT + 4 + 4 * (count % MAX_XIDS), xid)
        struct.pack_into("I", self._memory, XID_COUNT_AT, count + 1)

    def set_traits(self, traits: Trait) -> None:
        struct.pack_into("I", self._memory, TRAITS_AT, traits)

    def partition(self, instances: int) -> None:
        """Enter MIG mode with that many 1g.10gb instances."""
        struct.pack_into("I", self._memory, MIG_AT, instances)
        self.set_state(State.MIG)

    def throttle(self, reasons: Reason = Reason.HARDWARE_THERMAL, clock_mhz: int = 1100) -> None:
        """Report a lowered SM clock (the most is 1980), until `throttle(Reason.NONE)`. Work is no slower."""
        struct.pack_into("QI", self._memory, REASONS_AT, reasons, clock_mhz if reasons else 0)

    def launch(self, seconds: float, load: float = 0.8) -> None:
        start = max(time.time(), self._free_at)
        self._free_at = start + seconds
        self._append(start, self._free_at, load, seconds * load)

    def synchronize(self, spin: bool = True) -> None:
        """CUDA spins by default, so a healthy trainer's main thread reads 100% CPU."""
        while (left := self._free_at - time.time()) > 0:
            if not spin:
                time.sleep(left)

    def enter_collective(self) -> None:
        """Wait for other ranks as NCCL does: 100% utilisation at next to no power."""
        self._append(max(time.time(), self._free_at), FOREVER, 0.02, 0)

    def leave_collective(self) -> None:
        count = HEADER.unpack_from(self._memory)[2]
        struct.pack_into("d", self._memory, self._offset(count - 1) + 8, max(time.time(), self._free_at))

    def _append(self, start: float, end: float, load: float, work: float) -> None:
        _, _, count, total = HEADER.unpack_from(self._memory)
        SPAN.pack_into(self._memory, self._offset(count), start, end, load)
        struct.pack_into("Qd", self._memory, 8, count + 1, total + work)

    @staticmethod
    def _offset(number: int) -> int:
        return HEADER.size + SPAN.size * (number % SPANS)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for name, value in make_node(Path(sys.argv[1]).resolve(), int(sys.argv[2])).items():
        print(f"export {name}={shlex.quote(value)}")
