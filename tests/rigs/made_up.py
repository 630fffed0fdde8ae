"""Readings whose true totals are plain to see."""

from perfmon.samples.devices import Gpu, GpuProcess
from perfmon.samples.processes import Process, Processes, ProcessTimes

START = 1_800_000_000.0


def process(pid, parent=1, started=1.0, **fields):
    return Process(pid, started, parent, "python", "sim", "python simulated.py", **{"cores": "0-7"} | fields)


def table(second, *processes, cores=1.0, chosen=False):
    """Each process keeps that many cores busy."""
    times = ProcessTimes(
        tuple(each.pid for each in processes), (int(second * cores * 1000),) * len(processes)
    )
    return [Processes(1000.0 + second, processes, chosen=chosen), times]


def gpu(index=0, percent=100.0, pid=10, node="", **fields):
    holders = (GpuProcess(pid),) if pid else ()
    return Gpu(f"GPU-{node}{index}", index, "Simulated GPU", sm_percent=percent, processes=holders, **fields)
