"""What the viewer of many nodes costs, with simulated streams of 8 GPUs each, at 200x50.

python -m tests.benchmarks.nodes [--nodes 8 64 256]
"""

import argparse
import random
import sys
import tempfile
import time

import psutil

from tests.benchmarks.cost import PERFMON, SIZE, drain
from tests.rigs.many_nodes import JOB, simulated_job
from tests.rigs.terminal import Terminal

SECONDS = 20
KEYS = 20


def key_delay(terminal):
    """To the help page, at a random moment, so that it may meet a tick's work."""
    drain([terminal], random.uniform(0.1, 0.6))
    before, began = len(terminal.output), time.monotonic()
    terminal.press("?")
    drain([terminal], 5, lambda: b"Help" in terminal.output[before:])
    took = time.monotonic() - began
    terminal.press("?")
    return took


def measure(nodes):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Terminal([PERFMON, "--job", JOB], SIZE, simulated_job(scratch, nodes)) as terminal,
    ):
        terminal.wait_for(f"on {nodes} nodes")
        drain([terminal], 6)
        viewer = psutil.Process(terminal.process.pid)  # without the stand-in for srun
        before = sum(viewer.cpu_times()[:2])
        drain([terminal], SECONDS)
        cpu = 100 * (sum(viewer.cpu_times()[:2]) - before) / SECONDS
        return cpu, viewer.memory_info().rss / 1e6, 1000 * max(key_delay(terminal) for _ in range(KEYS))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="+", default=[8, 64, 256])
    missed = False
    for nodes in parser.parse_args().nodes:
        cpu, memory, key = measure(nodes)
        print(
            f"{nodes:4} nodes: {cpu:5.1f}% of a core, {memory:4.0f} MB, slowest of {KEYS} keys {key:4.0f} ms",
            flush=True,
        )
        missed |= (nodes <= 64 and (cpu > 25 or memory > 200)) or (nodes <= 256 and key > 200)
    sys.exit(missed)


if __name__ == "__main__":
    main()
