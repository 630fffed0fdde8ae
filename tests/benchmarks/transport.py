"""What a viewer spends on receiving many nodes' samples, before any model or screen sees them.

python -m tests.benchmarks.transport [NODES...]
"""

import asyncio
import os
import sys
import tempfile
import time

from perfmon.collectors.base import Settings
from perfmon.feeds.remote import follow_job
from perfmon.samples import Tick
from tests.rigs.many_nodes import JOB, simulated_job

SECONDS = 15


async def measure(nodes):
    rounds = 0

    def count(sample):
        nonlocal rounds
        rounds += bool(sample.node) and isinstance(sample.reading, Tick)

    feed = asyncio.create_task(follow_job(JOB, Settings(), count))
    await asyncio.sleep(3)
    rounds, before = 0, time.process_time()
    await asyncio.sleep(SECONDS)
    used = time.process_time() - before
    print(f"{nodes} nodes: {used / SECONDS:.1%} of a core, {rounds / SECONDS:.0f} rounds a second")
    feed.cancel()
    await asyncio.gather(feed, return_exceptions=True)


if __name__ == "__main__":
    for nodes in map(int, sys.argv[1:] or (8, 64, 256, 1024)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(simulated_job(folder, nodes))
            asyncio.run(measure(nodes))
