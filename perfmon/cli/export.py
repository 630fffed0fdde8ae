"""`perfmon export`: this node's metrics, for Prometheus."""

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import click

from perfmon.cli.headless import follow
from perfmon.cli.on_finding import alerting, choose_on_finding, on_finding_options
from perfmon.cli.options import Live, choose_live, local_options, tell
from perfmon.samples import Sample


class Address(NamedTuple):
    host: str
    port: int


DEFAULT_ADDRESS = Address("127.0.0.1", 9847)


def _address(ctx: click.Context, param: click.Parameter, value: str | None) -> Address | None:
    if value is None:
        return None
    host, _, port = value.rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) < 1 << 16):
        raise click.BadParameter(f"{value[:60]!r} is not HOST:PORT, such as 0.0.0.0:{DEFAULT_ADDRESS.port}.")
    return Address(host.strip("[]") or DEFAULT_ADDRESS.host, int(port))


@click.command()
@click.option(
    "--listen",
    callback=_address,
    metavar="HOST:PORT",
    help=f"Serve the metrics here (default {DEFAULT_ADDRESS.host}:{DEFAULT_ADDRESS.port}).",
)
@click.option(
    "--textfile",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Keep them in this file, for node_exporter, and listen only if --listen is given too.",
)
@local_options
@on_finding_options
def export(
    listen: Address | None, textfile: Path | None, on_finding: str | None, after: float | None, **options: Any
) -> None:
    """Give Prometheus each job's findings. As root, it covers every user's jobs."""
    choice = choose_on_finding(on_finding, after)
    live = choose_live(job=None, hosts=None, **options)
    live.settings.every_job = os.getuid() == 0 and not live.settings.user
    if not choice:
        live.settings.stacks = False  # no metric needs them
    _allow_ssl()
    from prometheus_client import CollectorRegistry

    from perfmon.unattended.metrics import NodeMetrics
    from perfmon.unattended.outlets import Textfile, endpoint

    metrics, registry = NodeMetrics(), CollectorRegistry()
    registry.register(metrics)
    with contextlib.ExitStack() as stack:
        if listen or not textfile:
            host, port = listen or DEFAULT_ADDRESS
            port = stack.enter_context(endpoint(registry, host, port))
            tell(f"serving http://{f'[{host}]' if ':' in host else host}:{port}/metrics")
        if textfile:
            file, began = Textfile(registry, textfile, tell), time.monotonic()
            file.start()
            stack.callback(lambda: file.stop(keep_file=_ran_its_course(live, began)))
        check = stack.enter_context(alerting(choice))

        def take(sample: Sample) -> bool:
            if metrics.add(sample):
                for monitor in metrics.monitors.by_job.values():
                    check(monitor)
            return False

        follow(live, take)


def _ran_its_course(live: Live, began: float) -> bool:
    """Then the file is its result. Otherwise node_exporter would go on serving its last findings."""
    return live.duration is not None and time.monotonic() - began >= live.duration


def _allow_ssl() -> None:
    """`main` keeps this module out to save memory, and prometheus_client imports it."""
    if sys.modules.get("ssl") is None:
        sys.modules.pop("ssl", None)
