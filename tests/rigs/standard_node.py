"""Simulated samples of a training node, by default the standard one: 8 trainers with 8 workers each."""

import random
import zlib
from dataclasses import dataclass, field

from perfmon.recording import lines
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpu, GpuProcess, Gpus, Tile, Tiles
from perfmon.samples.host import CoreTimes, Host, Pressure, Traffic
from perfmon.samples.processes import (
    Probes,
    Process,
    Processes,
    ProcessTimes,
    TrainerProbe,
    WorkerProbe,
    Writes,
)
from perfmon.units import GIB

START = 1_800_000_000.0
UPTIME = 50_000.0


def never(second, trainer):
    return False


@dataclass
class SimulatedNode:
    """Where `starved(second, trainer)` holds, that trainer's workers are saturated and it waits for them."""

    name: str = "simulated"
    gpus: int = 8
    tiles: int = 0
    cores: int = 128
    workers: int = 8
    starved: object = never
    in_step: bool = False  # the other trainers wait for a starved one, in a collective
    held_up: bool = False  # they all wait for a trainer on another node
    command: str = "python train.py --config configs/large.yaml"
    restart_every: int = 0  # seconds after which all processes are replaced
    _cpu_ms: dict = field(default_factory=dict)

    def rounds(self, count, start=START):
        """Yield each second's samples, the last of them its Tick."""
        self._noise = noise = random.Random(self.name)
        self._uuids = [f"GPU-{noise.getrandbits(128):032x}" for _ in range(self.gpus)]
        self._idle, self._joules = [0] * self.cores, [0.0] * self.gpus
        trainers = range(self.gpus + self.tiles // 8)
        for second in range(count):
            self._born = second - second % self.restart_every if self.restart_every else 0
            starved = [self.starved(second, trainer) for trainer in trainers]
            readings = []
            if self.gpus:
                readings.append(("nvml", Gpus(tuple(self._gpu(n, starved) for n in range(self.gpus)))))
            if self.tiles:
                tiles = tuple(self._tile(n, starved) for n in range(self.tiles))
                readings.append(("sntilestat", Tiles(tiles, 1.0, "Simulated SN30")))
            readings += [("host", reading) for reading in self._host(second, starved)]
            readings += [("processes", reading) for reading in self._processes(second, starved)]
            readings.append(("clock", Tick(1.0)))
            time = start + second
            yield [Sample(self.name, source, time, time, reading) for source, reading in readings]

    def samples(self, count, start=START):
        return [sample for samples in self.rounds(count, start) for sample in samples]

    def _pid(self, trainer, worker=0):
        return 10_000 + self._born * 2000 % 4_000_000 + trainer * 100 + worker

    def _gpu(self, index, starved):
        noise = self._noise
        recent = tuple(
            noise.randrange(30, 56) if starved[index] else noise.randrange(93, 101) for _ in range(6)
        )
        work = 0.42 if starved[index] or self.held_up or (self.in_step and any(starved)) else 0.96
        watts = round(70 + 560 * work + noise.randrange(-15, 16))
        self._joules[index] += watts
        return Gpu(
            self._uuids[index],
            index,
            "Simulated H100 80GB",
            pci_address=f"0000:{index + 16:02x}:00.0",
            sm_percent=round(sum(recent) / 6),
            recent_sm_percent=recent,
            recent_seconds=1.0,
            memory_busy_percent=round(45 * work) + noise.randrange(3),
            memory_used_bytes=59 * GIB,
            memory_total_bytes=80 * GIB,
            power_watts=watts,
            power_limit_watts=700,
            energy_joules=self._joules[index],
            temperature_celsius=30 + watts // 16,
            sm_clock_mhz=1980,
            max_sm_clock_mhz=1980,
            memory_clock_mhz=2619,
            processes=(GpuProcess(self._pid(index), 59 * GIB),),
        )

    def _tile(self, number, starved):
        trainer = self.gpus + number // 8
        idle = self._noise.uniform(54, 62) if starved[trainer] else self._noise.uniform(6, 9)
        name = f"/XRDU_{number // 16}/RDU_{number // 8 % 2}/TILE_{number % 8}"
        return Tile(
            name,
            round(idle, 1),
            round(99.3 - idle, 1),
            0.5,
            0.2,
            0.0,
            0.0,
            self._pid(trainer),
            "user",
            self.command,
        )

    def _host(self, second, starved):
        for core in range(self.cores):
            trainer, place = divmod(core, max(1, self.cores // max(1, len(starved))))
            used = trainer < len(starved) and place <= self.workers
            busy = 97 if used and starved[trainer] and place else self._noise.randrange(5, 45) if used else 0
            self._idle[core] += 100 - busy
        yield CoreTimes(100 * second, tuple(self._idle))
        if second < 2 or second % 2:
            half = self.cores // 2
            yield Host(
                f"0-{self.cores - 1}",
                {0: f"0-{half - 1}", 1: f"{half}-{self.cores - 1}"},
                memory_total_bytes=1024 * GIB,
                memory_used_bytes=310 * GIB + self._noise.getrandbits(28),
                shm_used_bytes=9 * GIB,
                shm_total_bytes=512 * GIB,
                pressure=Pressure(8 * second, 3 * second, 0),
                disk=Traffic(second * 310_000_123, second * 4096),
                network=Traffic(second * 2_000_321, second * 900_456),
            )

    def _processes(self, second, starved):
        used = {}
        for trainer, stalled in enumerate(starved):
            for worker in range(self.workers + 1):
                pid = self._pid(trainer, worker)
                spent = 410 if stalled and not worker else 970 if stalled or not worker else 220
                used[pid] = self._cpu_ms.get(pid, 0) + spent + self._noise.randrange(-20, 21)
        self._cpu_ms = used
        if second % 5 == 0 or second == self._born:
            yield Processes(UPTIME + second, tuple(self._process(pid, ms) for pid, ms in used.items()))
        writes = tuple(Writes(self._pid(trainer), 900 * second, 0) for trainer in range(len(starved)))
        yield ProcessTimes(tuple(used), tuple(used.values()), writes)
        if probes := tuple(
            self._probe(trainer, second) for trainer, stalled in enumerate(starved) if stalled
        ):
            yield Probes(1.0, probes)

    def _process(self, pid, cpu_ms):
        trainer, worker = divmod(pid - self._pid(0), 100)
        return Process(
            pid,
            UPTIME + self._born - (1 if self._born else 600),
            self._pid(trainer) if worker else 1,
            "pt_data_worker" if worker else "python",
            "user",
            self.command,
            threads=4 if worker else 16,
            resident_bytes=2 * GIB if worker else 9 * GIB,
            cores=f"0-{self.cores - 1}",
            rank=trainer if self.in_step else None,
            launch="simulated" if self.in_step else None,
            cpu_user_seconds=cpu_ms / 1000,
            libraries=() if worker else ("torch",),
        )

    def _probe(self, trainer, second):
        waits = self._noise.randrange(5, 8)
        workers = tuple(WorkerProbe(self._pid(trainer, n + 1), 20 * second, 0) for n in range(self.workers))
        looks = {"S do_sys_poll": waits, "R": 10 - waits}
        return TrainerProbe(self._pid(trainer), looks, 5 * second, None, workers, {"R": 20})


def write_recording(path, rounds):
    with open(path, "wb") as file:
        file.write(lines.pack(lines.HEADER))
        for block in _blocks(rounds):
            file.write(lines.pack(block))
    return path


def _blocks(rounds):
    pending = []
    for number, samples in enumerate(rounds, 1):
        pending += map(lines.encode, samples)
        if number % 4 == 0:
            yield b"".join(pending)
            pending = []
    if pending:
        yield b"".join(pending)


def now_and_then(second, trainer):
    return second % 600 > 540 and trainer == second // 600 % 8


def write_long_recording(path, hours, starved=now_and_then):
    """The standard node. By default, one trainer is starved for a minute in every ten.

    It repeats 10,000 s with the leading digits of each time changed, since making more takes too long.
    """
    node = SimulatedNode(starved=starved)
    blocks = list(_blocks(node.rounds(min(10_000, round(hours * 3600)))))
    left = round(hours * 900)
    with open(path, "wb") as file:
        file.write(lines.pack(lines.HEADER))
        for lap in range(left // len(blocks) + 1):
            for block in blocks[: left - lap * len(blocks)]:
                for key in (b'"time":', b'"wall":'):
                    block = block.replace(key + b"180000", key + b"%d" % (180000 + lap))
                packer = zlib.compressobj(1, wbits=lines.GZIP)
                file.write(packer.compress(block) + packer.flush())
    return path
