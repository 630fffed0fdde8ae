"""`perfmon topo`."""

import asyncio
import shutil

import click

from perfmon.cli.options import tell
from perfmon.cli.output import needs_ascii
from perfmon.collectors.accelerators import accelerator_collectors
from perfmon.collectors.base import LatestReadings, Settings
from perfmon.collectors.host.topology import TopologyCollector
from perfmon.collectors.scheduler import NO_ANSWER_YET, collect
from perfmon.model.topology import describe
from perfmon.samples import Sample, Status
from perfmon.samples.topology import Topology
from perfmon.text import to_ascii


@click.command()
def topo() -> None:
    """Show this node's devices, links, NICs and NUMA nodes."""
    topology, failures = asyncio.run(_survey())
    text = "\n".join(describe(topology, max(80, shutil.get_terminal_size().columns)))
    click.echo(to_ascii(text) if needs_ascii() else text)
    for source, message in failures.items():
        tell(f"devices may be missing: {source}: {message}")


async def _survey() -> tuple[Topology, dict[str, str | None]]:
    """Wait until each source of devices has answered, which its deadline ensures, then look at them."""
    settings, board = Settings(gpm=False), LatestReadings()
    sources = [each for each in accelerator_collectors(settings, board) if each.every <= settings.interval]
    awaited = {source.name for source in sources}
    failures: dict[str, str | None] = {}
    answered = asyncio.Event()

    def note(sample: Sample) -> None:
        if sample.message == NO_ANSWER_YET:  # a driver may take longer than that to wake its GPUs
            return
        if sample.status == Status.FAILED:
            failures[sample.source] = sample.message
        awaited.discard(sample.source)
        if not awaited:
            answered.set()

    sampling = asyncio.create_task(collect(sources, settings, "", note))
    try:
        await answered.wait()
    finally:
        sampling.cancel()
        await asyncio.wait([sampling])
    (topology,) = await TopologyCollector(settings, board, delay=0).read()
    return topology, failures
