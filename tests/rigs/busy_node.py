#!/usr/bin/env python3
"""The standard node for cost measurements: 8 trainers with 8 loader workers each, among 2,000 others.

The processes have a real job's shape and names but mostly sleep, so two cores can carry them.
It needs simulated GPUs from simgpu.py, and runs until it is ended.
"""

import argparse
import ctypes
import os
import random
import select
import signal
import threading
import time

from simgpu import SimGpu

PR_SET_PDEATHSIG, PR_SET_NAME = 1, 15
prctl = ctypes.CDLL(None).prctl


def die_with_parent():
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def fork(role, *arguments):
    if os.fork() == 0:
        die_with_parent()
        role(*arguments)
        os._exit(0)


def add_threads(count):
    for _ in range(count):
        threading.Thread(target=signal.pause, daemon=True).start()


def worker():
    prctl(PR_SET_NAME, b"pt_data_worker")
    add_threads(2)
    while True:
        time.sleep(random.uniform(0.5, 1.5))
        sum(range(50_000))


def trainer(index, workers, stalled):
    for _ in range(workers):
        fork(worker)
    add_threads(15)
    gpu = SimGpu(index)
    gpu.set_owner(os.getpid())
    while True:
        gpu.launch(0.3, load=random.uniform(0.7, 0.9))
        gpu.synchronize(spin=False)
        waits = stalled or os.path.exists(os.path.join(os.environ["NVML_SIM"], "stall"))
        select.poll().poll(random.uniform(300, 600) if waits else random.uniform(2, 20))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stalled", action="store_true", help="as does a file named stall in $NVML_SIM")
    parser.add_argument("--gpus", type=int, default=8)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--others", type=int, default=2000)
    args = parser.parse_args()
    for index in range(args.gpus):
        fork(trainer, index, args.workers, args.stalled)
    for _ in range(args.others):
        fork(os.execvp, "sleep", ["sleep", "infinity"])
    print("ready", flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
