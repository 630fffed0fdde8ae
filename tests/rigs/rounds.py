"""Simulated samples of a busy 8-GPU node, with noise so that they pack as real ones do."""

import random

from perfmon.recording import lines
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpu, GpuProcess, Gpus
from perfmon.samples.host import CoreTimes, Host, Traffic
from perfmon.samples.processes import Process, Processes, ProcessTimes

START = 1_800_000_000.0
PIDS = tuple(range(5000, 5040))


def busy_rounds(count, node="simulated", start=START, interval=1.0):
    """Yield each round as a list of samples that ends with its Tick."""
    noise = random.Random(node)
    uuids = [f"GPU-{noise.getrandbits(128):032x}" for _ in range(8)]
    idle, cpu_ms = [0] * 128, [0] * len(PIDS)
    for number in range(count):
        idle = [before + noise.randrange(100) for before in idle]
        cpu_ms = [before + 10 * noise.randrange(100) for before in cpu_ms]
        traffic = Traffic(number * 310_000_123, number * 4096)
        readings = [
            ("nvml", Gpus(tuple(_gpu(index, uuid, number, noise) for index, uuid in enumerate(uuids)))),
            ("host", CoreTimes(number * 100, tuple(idle))),
            ("host", Host("0-127", memory_used_bytes=noise.getrandbits(36), disk=traffic, network=traffic)),
            ("processes", ProcessTimes(PIDS, tuple(cpu_ms))),
        ]
        if number % 5 == 0:
            readings.append(("processes", Processes(float(number), tuple(map(_process, PIDS, cpu_ms)))))
        readings.append(("clock", Tick(interval)))
        times = (round(start + number * interval + place / 1000, 3) for place in range(len(readings)))
        yield [
            Sample(node, source, time, time, reading)
            for time, (source, reading) in zip(times, readings, strict=True)
        ]


def busy_samples(count, **options):
    return [sample for samples in busy_rounds(count, **options) for sample in samples]


def member(samples):
    return lines.pack(b"".join(map(lines.encode, samples)))


def _gpu(index, uuid, number, noise):
    return Gpu(
        uuid,
        index,
        "Simulated GPU 80GB",
        pci_address=f"0000:{index + 16:02x}:00.0",
        sm_percent=float(noise.randrange(90, 101)),
        recent_sm_percent=tuple(noise.randrange(90, 101) for _ in range(5)),
        recent_seconds=1.0,
        memory_busy_percent=float(noise.randrange(30, 60)),
        memory_used_bytes=63_350_767_616,
        memory_total_bytes=85_899_345_920,
        power_watts=float(noise.randrange(500, 700)),
        power_limit_watts=700.0,
        energy_joules=number * 600.0 + noise.randrange(50),
        temperature_celsius=float(noise.randrange(60, 64)),
        sm_clock_mhz=1980,
        max_sm_clock_mhz=1980,
        memory_clock_mhz=2619,
        processes=(GpuProcess(PIDS[index * 5], 63_000_000_000),),
    )


def _process(pid, cpu_ms):
    parent = 1 if pid % 5 == 0 else pid - pid % 5
    command = "python train.py --config configs/simulated.yaml"
    return Process(
        pid,
        100.0,
        parent,
        "python",
        "user",
        command,
        resident_bytes=pid << 18,
        cpu_user_seconds=cpu_ms / 1000,
    )
