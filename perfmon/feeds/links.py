"""The viewer's end of its links to other nodes: their health, and their times put on its own clock."""

import asyncio
import contextlib
import math
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace as replace_fields
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from perfmon.collectors.base import Failed, Settings
from perfmon.collectors.scheduler import Clock
from perfmon.collectors.system import children
from perfmon.errors import PerfmonError
from perfmon.feeds import wire
from perfmon.samples import CONNECTING, LINK_SOURCE, REPEAT_SECONDS, Sample, Sink, Status, Tick

EXIT_SECONDS = 2.0
MOST_ROUNDS_PER_SECOND = 512  # of all nodes together; about half a core's worth


class NodeClock:
    """Moves a node's times onto the viewer's clock, by the least delay with which its rounds arrive.

    The offset changes gradually, since rates are worked out from these times, and they never run backwards.
    """

    def __init__(self, not_before: float = 0.0) -> None:
        self.latest = not_before
        self._offset: float | None = None
        self._sent = 0.0

    def move(self, samples: Sequence[Sample], node: str, now: float) -> list[Sample]:
        sent = samples[-1].time
        if self._offset is None:
            self._offset = now - sent
        error, elapsed = now - sent - self._offset, max(0.0, sent - self._sent)
        # A late round is mostly just late, and only a little the clocks' drift. An early one is proof.
        self._offset += (
            min(error, elapsed / 1000) if error > 0 else max(error, -elapsed / (2 if error < -1 else 50))
        )
        self._sent = sent
        moved = []
        for sample in samples:
            self.latest = max(self.latest, round(sample.time + self._offset, 3))
            moved.append(replace(sample, node=node, time=self.latest))
        return moved


class Links:
    """It lengthens `settings.interval` if that many nodes would send more than a viewer can take."""

    def __init__(self, nodes: Iterable[str], settings: Settings, sink: Sink) -> None:
        self.settings = settings
        self.heard: set[str] = set()  # the nodes that ever sent a round
        self._sink = sink
        self._clock = Clock()
        self._clocks = {node: NodeClock() for node in nodes}
        self._troubles: dict[str, str | None] = dict.fromkeys(self._clocks, CONNECTING)
        if len(self._clocks) / settings.interval > MOST_ROUNDS_PER_SECOND:
            settings.interval = float(math.ceil(len(self._clocks) / MOST_ROUNDS_PER_SECOND))
        self._announce(self._clocks)

    def deliver(self, node: str, samples: Sequence[Sample]) -> None:
        if self._troubles[node]:
            self.heard.add(node)
            self._clocks[node] = NodeClock(self._clocks[node].latest)  # a new agent has a new clock
            self._troubles[node] = None
            self._announce([node])
        for sample in self._clocks[node].move(samples, node, self._clock.now()):
            self._sink(sample)

    def fail(self, node: str, reason: str) -> None:
        if reason != self._troubles[node]:
            self._troubles[node] = reason
            self._announce([node])

    def trouble(self, node: str) -> str | None:
        return self._troubles[node]

    async def tick(self) -> NoReturn:
        """The viewer's own beat, by which silent nodes go stale."""
        beat = announced = time.monotonic()
        while True:
            beat = max(beat + self.settings.interval, time.monotonic() + self.settings.interval / 2)
            await asyncio.sleep(beat - time.monotonic())
            if beat - announced > REPEAT_SECONDS / 2:
                announced = beat
                self._announce(self._troubles)
            self._sink(self._clock.stamp("", "clock", Tick(self.settings.interval)))

    def _announce(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            trouble, node_clock = self._troubles[node], self._clocks[node]
            sample = self._clock.stamp(
                node, LINK_SOURCE, None, Status.FAILED if trouble else Status.OK, trouble
            )
            self._sink(replace(sample, time=max(sample.time, node_clock.latest)))


def agent_script(settings: Settings) -> str:
    """A line of sh that starts an agent: this very perfmon if the node has it, or the one on its PATH."""
    arguments = shlex.join(["agent", _encode(settings).decode()])
    if remote := _named_command():
        programs = {f"command -v {remote.split()[0]}": remote}
    else:
        called = os.path.abspath(sys.argv[0])
        own = [called] if os.path.basename(called) == "perfmon" else [sys.executable, "-m", "perfmon"]
        needed = shlex.quote(called if len(own) == 1 else wire.__file__)
        programs = {f"test -r {needed}": shlex.join(own), "command -v perfmon": "perfmon"}
    tries = "".join(
        f"{test} >/dev/null && exec {program} {arguments}; " for test, program in programs.items()
    )
    return f"cd /; {tries}echo {shlex.quote(not_installed())}; exit 127"


def not_installed() -> str:
    """What to say of a node on which no agent's program was found."""
    if remote := _named_command():
        return f"it has no command {remote.split()[0]}, which PERFMON_REMOTE names"
    return "perfmon is not installed there: put it on a shared file system, or set PERFMON_REMOTE"


def _named_command() -> str:
    return os.environ.get("PERFMON_REMOTE", "").strip()


def _encode(settings: Settings) -> bytes:
    return msgspec.json.encode(replace_fields(settings, pids=()))  # a PID means nothing on another node


async def run_carrier(
    argv: Sequence[str],
    settings: Settings,
    take: Callable[[bytes], None],
    env: Mapping[str, str] | None = None,
) -> int:
    """Run srun or ssh to its end and give `take` each line. If cancelled, end it and its agents first."""
    try:
        # SIGTERM, unlike SIGKILL, lets srun cancel its step.
        child = await children.spawn(
            argv,
            orphan_signal=signal.SIGTERM,
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=env,
        )
    except Failed as error:
        raise PerfmonError(str(error)) from error
    assert child.stdin and child.stdout
    heartbeat = asyncio.create_task(_keep_alive(child.stdin, settings))
    try:
        unfinished = b""
        while chunk := await child.stdout.read(1 << 16):
            *whole, unfinished = (unfinished[: children.LINE_LIMIT] + chunk).split(b"\n")
            for line in whole:
                take(line)
            await asyncio.sleep(0)  # a backlog must not keep the keys waiting
        take(unfinished)
        return await child.wait()
    finally:
        heartbeat.cancel()
        await _hang_up(child)


async def _keep_alive(pipe: asyncio.StreamWriter, settings: Settings) -> None:
    told, told_at = replace_fields(settings), time.monotonic()
    while not pipe.is_closing():
        if settings != told or time.monotonic() - told_at >= wire.HEARTBEAT_SECONDS:
            pipe.write(_encode(settings) + b"\n" if settings != told else b"\n")
            told, told_at = replace_fields(settings), time.monotonic()
        await asyncio.sleep(1)


async def _hang_up(child: asyncio.subprocess.Process) -> None:
    """Agents exit at the end of their input, which leaves the step COMPLETED in Slurm's accounts."""
    assert child.stdin
    child.stdin.close()
    ended = asyncio.ensure_future(_drain(child))
    try:
        await asyncio.wait([ended], timeout=EXIT_SECONDS / 2)
        children.end(child, signal.SIGTERM)
        await asyncio.wait([ended], timeout=EXIT_SECONDS / 2)
    finally:
        ended.cancel()
        children.end(child, signal.SIGTERM)


async def _drain(child: asyncio.subprocess.Process) -> None:
    assert child.stdout
    with contextlib.suppress(OSError):
        while await child.stdout.read(1 << 16):
            pass
    await child.wait()
