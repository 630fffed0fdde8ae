"""Whether the dashboard's memory stays flat over a simulated day in which processes keep being replaced.

python -m tests.benchmarks.day

The samples go, unpaced, through the live dashboard's own history, model and drawing.
"""

import asyncio
import sys

import psutil

from perfmon.feeds.playback import LivePlayback
from perfmon.recording.recorder import Recorder
from perfmon.ui.session import Session
from tests.rigs.screens import dashboard
from tests.rigs.standard_node import SimulatedNode

HOURS = 24


def main():
    node = SimulatedNode(
        starved=lambda second, trainer: second % 600 > 540 and trainer == 2, restart_every=300
    )
    resident = []

    async def feed(sink):
        for second, samples in enumerate(node.rounds(HOURS * 3600), 1):
            for sample in samples:
                sink(sample)
            if second % 60 == 0:
                await asyncio.sleep(0.02)  # the app draws meanwhile
            if second % 3600 == 0:
                resident.append(psutil.Process().memory_info().rss / 1e6)

    async def watch():
        playback = LivePlayback(feed, Recorder(keep_seconds=3600))
        async with dashboard(Session(playback), (200, 50)):
            await playback.run()

    asyncio.run(watch())
    print("MB after each hour:", " ".join(f"{megabytes:.1f}" for megabytes in resident))
    sys.exit(resident[-1] - resident[1] > 2)


if __name__ == "__main__":
    main()
