"""`perfmon agent`: what --job and --hosts run on each node. It is not for people to call."""

import asyncio
import contextlib
import os
import select
import signal
import threading
from dataclasses import fields
from typing import NoReturn

import click
import msgspec

from perfmon.collectors.base import Settings
from perfmon.collectors.scheduler import collect
from perfmon.feeds import wire
from perfmon.feeds.local import local_collectors, node_name
from perfmon.samples import Sample, Tick

FLUSH_SECONDS = 1.5  # at long intervals, a sample waits no longer for its round's end


@click.command(hidden=True)
@click.argument("settings_json")
def agent(settings_json: str) -> None:
    """Print this node's samples for a viewer, until its input ends or falls silent."""
    try:
        settings = msgspec.json.decode(settings_json, type=Settings)
    except msgspec.DecodeError as error:
        raise click.BadParameter(str(error)) from error
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # sbatch --signal sends them to every step of the job
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_listen, args=(settings,), daemon=True).start()
    node = os.environ.get("SLURMD_NODENAME") or node_name()
    asyncio.run(collect(local_collectors(settings), settings, node, _Sender().add))


def _listen(settings: Settings) -> NoReturn:
    """On its own thread, so that the agent ends even while a collector or the output hangs."""
    unfinished = b""
    while select.select([0], [], [], wire.ABANDONED_SECONDS)[0]:
        if not (chunk := os.read(0, 1 << 16)):
            os._exit(0)
        *whole, unfinished = (unfinished + chunk).split(b"\n")
        for line in whole:
            with contextlib.suppress(msgspec.DecodeError):  # as the empty heartbeats are
                changed = msgspec.json.decode(line, type=Settings)
                for field in fields(Settings):
                    if field.name != "job":  # the viewer has it as typed, and the agent as Slurm's number
                        setattr(settings, field.name, getattr(changed, field.name))
    os._exit(wire.ABANDONED_STATUS)


class _Sender:
    def __init__(self) -> None:
        self._samples: list[Sample] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, sample: Sample) -> None:
        self._samples.append(sample)
        if isinstance(sample.reading, Tick):
            self._flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        data, self._samples, self._timer = wire.frame(self._samples), [], None
        try:
            while data:
                data = data[os.write(1, data) :]
        except OSError:
            os._exit(0)  # the viewer has gone
