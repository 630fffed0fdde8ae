"""The rounds that the agents of one simulated training run would send, with one rank slow or hung at will.

Each node is the standard one. Making a thousand afresh would cost more than the viewer that is measured,
so a few are simulated, and the rest are copies with their own names, GPUs and ranks.
"""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from perfmon.recording import lines
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpus
from perfmon.samples.processes import Probes, Processes, ProcessTimes, TrainerProbe, WorkerProbe
from perfmon.samples.progress import StepCount, StepCounts, StepSource
from tests.rigs.standard_node import START, SimulatedNode

SLOW, HANG, STARVED = "slow", "hang", "starved"  # one rank, one rank, and every rank
GPUS = 8
ODD_GPU = 3
MODELS = 5
_RANK = re.compile(rb'"rank":([0-7])')


def node_name(number):
    return f"simulated{number + 1:04}"


@dataclass
class _Node(SimulatedNode):
    is_odd: bool = False
    fault: str | None = None

    def __post_init__(self):
        self.in_step = True
        self.starved = self._is_starved
        self._steps = 0

    def _is_starved(self, second, trainer):
        return self.fault == STARVED or (self.fault == SLOW and self.is_odd and trainer == ODD_GPU)

    def _gpu(self, index, starved):
        self.held_up = self.fault == SLOW
        gpu = super()._gpu(index, starved)
        if self.fault != HANG:
            return gpu
        busy, watts = (0, 70) if self.is_odd and index == ODD_GPU else (100, 115)
        return replace(
            gpu, sm_percent=busy, recent_sm_percent=(busy,) * 6, memory_busy_percent=0, power_watts=watts
        )

    def _processes(self, second, starved):
        pids = [self._pid(trainer) for trainer in range(self.gpus)]
        before = self._cpu_ms
        if self.fault != HANG:
            self._steps += 3
        if second % 2:
            yield StepCounts(tuple(StepCount(pid, StepSource.LOADER, 1, self._steps) for pid in pids))
        for reading in super()._processes(second, starved):
            if self.fault == HANG and isinstance(reading, ProcessTimes):
                self._cpu_ms = before
                reading = replace(reading, cpu_ms=tuple(before.values()))
            yield reading
        if self.fault == HANG:  # every rank that seems to spin is probed
            yield Probes(1.0, tuple(map(self._asleep, pids)))

    def _asleep(self, pid):
        workers = tuple(WorkerProbe(pid + n + 1, 0, 0) for n in range(self.workers))
        looks, worker_looks = {"S futex_wait": 10}, {"S do_sys_poll": 10}
        return TrainerProbe(pid, looks, 0, None, workers, worker_looks, loop_cpu_ms=0, loop_wakeups=0)


def _one_round(seconds):
    """What an agent with that many seconds for its interval sends: the last reading of each kind."""
    interval = float(len(seconds))
    samples = [sample for second in seconds for sample in second]
    gpus = [sample.reading.gpus for sample in samples if isinstance(sample.reading, Gpus)]
    latest = {type(sample.reading): sample for sample in samples if not isinstance(sample.reading, Tick)}
    readings = {kind: sample.reading for kind, sample in latest.items()}
    readings[Gpus] = Gpus(tuple(_one_reading(each, interval) for each in zip(*gpus, strict=True)))
    if Probes in readings:
        readings[Probes] = replace(readings[Probes], seconds=interval)
    time = samples[-1].time
    kinds = sorted(readings, key=lambda kind: kind is not Processes)
    sent = [replace(latest[kind], time=time, wall=time, reading=readings[kind]) for kind in kinds]
    return [*sent, Sample(samples[-1].node, "clock", time, time, Tick(interval))]


def _one_reading(readings, interval):
    recent = tuple(percent for gpu in readings for percent in gpu.recent_sm_percent)
    mean = round(sum(recent) / len(recent))
    return replace(readings[-1], sm_percent=mean, recent_sm_percent=recent, recent_seconds=interval)


class LargeJob:
    def __init__(self, nodes, interval=1):
        self.nodes, self.interval = nodes, interval
        self.odd_node = nodes * 2 // 3
        self._models = [_Node(f"model{n}", is_odd=n == MODELS) for n in range(MODELS + 1)]
        self._streams = [model.rounds(10**9, START) for model in self._models]

    def next_rounds(self, fault=None):
        """Yield each node's next round, as lines."""
        texts = []
        for model, stream in zip(self._models, self._streams, strict=True):
            model.fault = fault
            samples = _one_round([next(stream) for _ in range(self.interval)])
            texts.append(b"".join(map(lines.encode, samples)))
        for number in range(self.nodes):
            model = MODELS if number == self.odd_node else number % MODELS
            text = texts[model].replace(b'"model%d"' % model, b'"%s"' % node_name(number).encode())
            text = text.replace(b'"GPU-', b'"GPU-%04x' % number)
            yield _RANK.sub(lambda rank, first=GPUS * number: b'"rank":%d' % (first + int(rank[1])), text)

    def next_samples(self, fault=None):
        """The same as a viewer gets them, with its own tick at the end."""
        for text in self.next_rounds(fault):
            samples = lines.decode(text)
            yield from samples
        yield replace(samples[-1], node="")
