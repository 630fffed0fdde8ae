"""`perfmon topo`."""

import asyncio
import shutil

import click

from perfmon.collectors.accelerators import accelerator_collectors
from perfmon.collectors.base import Board, Settings
from perfmon.collectors.scheduler import collect
from perfmon.collectors.topology import TopologyCollector
from perfmon.model.topology import describe
from perfmon.samples import Sample
from perfmon.samples.topology import Topology
from perfmon.text import plain


@click.command()
def topo() -> None:
    """Show this node's devices, their links, its NICs and its NUMA nodes."""
    topology, failures = asyncio.run(_survey())
    click.echo("\n".join(describe(topology, max(80, shutil.get_terminal_size().columns))))
    for source, message in failures.items():
        click.echo(plain(f"perfmon: devices may be missing: {source}: {message}"), err=True)


async def _survey() -> tuple[Topology, dict[str, str | None]]:
    """Wait until each source of devices has answered, which its deadline ensures, then look at them."""
    settings, board = Settings(gpm=False), Board()
    sources = [each for each in accelerator_collectors(settings, board) if each.every <= settings.interval]
    awaited = {source.name for source in sources}
    failures: dict[str, str | None] = {}
    answered = asyncio.Event()

    def note(sample: Sample) -> None:
        if sample.status == "failed":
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
