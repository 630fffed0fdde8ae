import asyncio
import itertools
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.collectors.base import Settings
from perfmon.feeds.links import NodeClock, agent_script
from perfmon.feeds.remote import follow_job
from perfmon.feeds.wire import ABANDONED_STATUS
from perfmon.samples import Sample, Tick
from tests.rigs.many_nodes import JOB, simulated_job


def moved_times(delays, drift=0.0):
    """A node whose clock is a day behind sends a round each second, and each arrives so late."""
    clock = NodeClock()
    for second, delay in enumerate(delays):
        sent = 1e6 + second * (1 + drift) - 86400
        samples = [Sample("its own name", "s", time, 5.0) for time in (sent - 0.999, sent)]
        early, last = clock.move(samples, "n1", 1e6 + second + delay)
        assert (last.node, last.wall) == ("n1", 5.0)
        yield early.time - 1e6, last.time - 1e6


@given(st.lists(st.floats(0, 100), min_size=1, max_size=30))
def test_times_never_run_backwards(delays):
    times = list(itertools.chain(*moved_times(delays)))
    assert times == sorted(times)


def test_late_rounds_keep_their_spacing():
    times = [last for _, last in moved_times([0.0] * 5 + [9, 8, 7, 6, 5, 4, 3, 2, 1] + [0.0] * 5)]
    assert times == pytest.approx(list(range(19)), abs=0.02)


@pytest.mark.parametrize(("first_delay", "drift"), [(0.9, 0), (20, 0), (0, 2e-4), (0, -2e-4)])
def test_a_late_start_and_drift_are_caught_up(first_delay, drift):
    *_, (_, last) = moved_times([first_delay] + [0.0] * 3000, drift)
    assert last == pytest.approx(3000, abs=0.01)


def test_many_nodes_are_announced_first_and_then_heard_on_the_viewers_clock(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", simulated_job(tmp_path, 12)["PATH"])
    samples = []

    async def follow():
        feed = asyncio.create_task(follow_job(JOB, Settings(interval=0.2), samples.append))
        while len({s.node for s in samples if isinstance(s.reading, Tick)}) < 13 and not feed.done():
            await asyncio.sleep(0.05)
        feed.cancel()
        await asyncio.gather(feed, return_exceptions=True)

    asyncio.run(follow())
    nodes = [f"simulated{number:04}" for number in range(1, 13)]
    links = [(s.node, s.status, s.message) for s in samples if s.source == "link"]
    assert links == [(n, "failed", "connecting...") for n in nodes] + [(n, "ok", None) for n in nodes]
    assert {s.node for s in samples if isinstance(s.reading, Tick)} == {"", *nodes}
    assert max(s.time for s in samples) - min(s.time for s in samples) < 100  # their own are 1,000 s apart


@pytest.mark.parametrize(
    ("remote", "said"),
    [(" ", "perfmon is not installed there"), ("box exec perfmon", "it has no command box")],
)
def test_a_node_without_the_program_says_which_is_missing(monkeypatch, remote, said):
    monkeypatch.setattr(sys, "argv", ["/only/on/the/viewer/perfmon"])
    monkeypatch.setenv("PERFMON_REMOTE", remote)
    argv = ["/bin/sh", "-c", agent_script(Settings())]
    done = subprocess.run(argv, env={"PATH": "/nonexistent"}, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout[: len(said)]) == (127, said)


def test_an_agent_that_hears_nothing_exits():
    program = "from perfmon.cli.agent import *; wire.ABANDONED_SECONDS = 0.2; agent(['{}'])"
    silent, writer = os.pipe()
    with open(silent) as stdin, open(writer, "w"):
        done = subprocess.run([sys.executable, "-c", program], stdin=stdin, capture_output=True, timeout=60)
    assert done.returncode == ABANDONED_STATUS
