"""Simulated nodes of each shape that the screen has to fit."""

from functools import cache

from perfmon.samples import Sample
from perfmon.samples.job import Job, Jobs
from tests.rigs.screens import Stored
from tests.rigs.standard_node import START, SimulatedNode

HOSTILE = "\x1b[2J[red]猫猫\u202e\n\x9b e\u0301"
NODES = {
    "gpus": {"in_step": True},
    "16-gpus": {"gpus": 16, "cores": 256},
    "64-tiles": {"gpus": 0, "tiles": 64, "cores": 256},
    "mixed": {"gpus": 4, "tiles": 16, "cores": 32},
    "host": {"gpus": 0, "cores": 8},
    "hostile": {"gpus": 2, "tiles": 8, "cores": 16, "name": HOSTILE, "command": HOSTILE * 9},
}


def starved(second, trainer):
    return trainer == 2 and second >= 25


@cache
def source(name):
    if name == "cluster":
        nodes = [SimulatedNode(f"n{n}", workers=2, cores=32, in_step=True, held_up=True) for n in range(1, 7)]
        nodes[3].starved = lambda second, trainer: trainer == 2
        return Stored([sample for node in nodes for sample in node.samples(10 if node.name == "n6" else 20)])
    samples = SimulatedNode(**{"workers": 2, "starved": starved} | NODES[name]).samples(40)
    if name == "hostile":
        samples.insert(
            0, Sample(HOSTILE, "slurm", START, START, Jobs((Job(HOSTILE, HOSTILE, pids=(10_000, 10_200)),)))
        )
        samples.insert(0, Sample(HOSTILE, HOSTILE, START, START, None, "failed", HOSTILE))
    return Stored(samples)
