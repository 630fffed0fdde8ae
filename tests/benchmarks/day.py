"""Whether the dashboard's memory stays flat over a simulated day in which processes keep being replaced.

python -m tests.benchmarks.day

The samples go, unpaced, through the live dashboard's own history, model and drawing.
"""

import asyncio
import sys

import psutil

from perfmon.feeds.playback import LivePlayback
from perfmon.recording.recorder import Recorder
from perfmon._retired.ui.controls import Controls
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
            if second % 20 == 0:
                controls.draw(200, 50)
            if second % 3600 == 0:
                resident.append(psutil.Process().memory_info().rss / 1e6)

    playback = LivePlayback(feed, Recorder(keep_seconds=3600))
    controls = Controls(playback)
    asyncio.run(playback.run())
    print("MB after each hour:", " ".join(f"{megabytes:.1f}" for megabytes in resident))
    sys.exit(resident[-1] - resident[1] > 2)


if __name__ == "__main__":
    main()
