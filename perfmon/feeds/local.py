"""The feed of this node."""

import socket
from collections.abc import Callable

from perfmon.collectors.accelerators import accelerator_collectors
from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.batch_systems import BATCH_SYSTEMS
from perfmon.collectors.host.collector import HostCollector
from perfmon.collectors.host.rapl import RaplCollector
from perfmon.collectors.host.topology import TopologyCollector
from perfmon.collectors.perf.mpi import MpiCollector
from perfmon.collectors.processes.collector import ProcessCollector
from perfmon.collectors.processes.memory import MemoryCollector
from perfmon.collectors.progress.collector import ProgressCollector
from perfmon.collectors.scheduler import collect
from perfmon.collectors.stacks.collector import StackCollector
from perfmon.samples import Sink

COLLECTORS: tuple[Callable[[Settings, LatestReadings], Collector], ...] = (
    HostCollector,
    RaplCollector,
    *(system.collector for system in BATCH_SYSTEMS),
    TopologyCollector,
    ProcessCollector,
    MemoryCollector,
    MpiCollector,
    ProgressCollector,
    StackCollector,
)


def node_name() -> str:
    return socket.gethostname().partition(".")[0]


def local_collectors(settings: Settings) -> list[Collector]:
    board = LatestReadings()
    return [*accelerator_collectors(settings, board), *(kind(settings, board) for kind in COLLECTORS)]


async def sample_node(settings: Settings, sink: Sink) -> str | None:
    """Sample until cancelled."""
    await collect(local_collectors(settings), settings, node_name(), sink)
    return None
