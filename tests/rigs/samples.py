"""Alters a run's samples, to show it as another machine or another job would."""

from msgspec.structs import replace

from perfmon.monitor import Monitor
from perfmon.samples.devices import Gpus
from perfmon.samples.processes import Probes, Processes


def altered(samples, kind, change):
    return [replace(s, reading=change(s.reading)) if isinstance(s.reading, kind) else s for s in samples]


def gpus_with(samples, change):
    """`change` gives a GPU's new fields."""
    return altered(
        samples, Gpus, lambda reading: Gpus(tuple(replace(gpu, **change(gpu)) for gpu in reading.gpus))
    )


def probes_with(samples, **fields):
    return altered(
        samples,
        Probes,
        lambda probes: replace(probes, trainers=tuple(replace(t, **fields) for t in probes.trainers)),
    )


def processes_with(samples, **fields):
    return altered(
        samples,
        Processes,
        lambda table: replace(table, processes=tuple(replace(p, **fields) for p in table.processes)),
    )


def views_of(samples, monitor=None):
    """The first node's, at each tick."""
    monitor = monitor or Monitor()
    return [monitor.snapshot().nodes[0] for sample in samples if monitor.add(sample)]
