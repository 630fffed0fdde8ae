"""What the viewer of many simulated nodes of 8 GPUs costs at 200x50, and how soon it names one odd rank.

python -m tests.benchmarks.nodes [--nodes 8 64 256 1024] [--warm-up SECONDS]

Its memory levels off after five minutes.
"""

import argparse
import random
import sys
import tempfile
import time

import psutil

from tests.benchmarks.cost import PERFMON, SIZE, drain
from tests.rigs.large_job import HANG, SLOW, node_name
from tests.rigs.many_nodes import JOB, plant, simulated_job
from tests.rigs.terminal import Terminal

SECONDS = 16
KEYS = 20
MOST_PERCENT, MOST_MB, MOST_KEY_MS = 60, 300, 100
MOST_SECONDS = {SLOW: 10, HANG: 30}


def key_delay(terminal):
    """To the help page, at a random moment, so that it may meet a tick's work."""
    drain([terminal], random.uniform(0.2, 0.6))
    before, began = len(terminal.output), time.monotonic()
    terminal.press("?")
    drain([terminal], 5, lambda: b"Help" in terminal.output[before:])
    took = time.monotonic() - began
    terminal.press("?")
    return 1000 * took


def cpu_percent(viewer, during):
    before, began = sum(viewer.cpu_times()[:2]), time.monotonic()
    during()
    return 100 * (sum(viewer.cpu_times()[:2]) - before) / (time.monotonic() - began)


def seconds_to_name(terminal, viewer, scratch, fault, words):
    plant(scratch, fault)
    began = time.monotonic()
    cpu = cpu_percent(viewer, lambda: terminal.wait_for(words, seconds=90))
    took = time.monotonic() - began
    print(
        f"  {fault}: named in {took:.1f} s, at {cpu:.0f}% and {viewer.memory_info().rss / 1e6:.0f} MB",
        flush=True,
    )
    return took


def meets_targets(nodes, warm_up):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Terminal([PERFMON, "--job", JOB], SIZE, simulated_job(scratch, nodes)) as terminal,
    ):
        healthy, odd_gpu = f"{8 * nodes} devices on {nodes} nodes", f"GPU 3 on {node_name(nodes * 2 // 3)}"
        terminal.wait_for(healthy, seconds=60)
        drain([terminal], warm_up)
        viewer = psutil.Process(terminal.process.pid)  # without the stand-in for srun
        cpu = cpu_percent(viewer, lambda: drain([terminal], SECONDS))
        memory = viewer.memory_info().rss / 1e6
        keys = sorted(key_delay(terminal) for _ in range(KEYS))
        print(f"{nodes} nodes: {cpu:.1f}% of a core, {memory:.0f} MB", flush=True)
        print(f"  {KEYS} keys: median {keys[KEYS // 2]:.0f} ms, slowest {keys[-1]:.0f} ms", flush=True)
        slow = seconds_to_name(terminal, viewer, scratch, SLOW, f"{odd_gpu} holds up")
        plant(scratch, "")
        terminal.wait_for(healthy, seconds=60)
        hang = seconds_to_name(terminal, viewer, scratch, HANG, f"({odd_gpu}) is stuck")
    is_cheap = cpu <= MOST_PERCENT and memory <= MOST_MB and keys[-1] <= MOST_KEY_MS
    return is_cheap and slow <= MOST_SECONDS[SLOW] and hang <= MOST_SECONDS[HANG]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="+", default=[8, 64, 256, 1024])
    parser.add_argument("--warm-up", type=float, default=300)
    arguments = parser.parse_args()
    results = [meets_targets(nodes, arguments.warm_up) for nodes in arguments.nodes]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
