"""Two ranks on gloo under torchrun, each with a simulated GPU. The argument is a name in job_cases.py."""

import datetime
import itertools
import os
import sys
import tempfile
import threading
import time

import torch
import torch.distributed as dist
from batches import burn
from simgpu import SimGpu

FOREVER = datetime.timedelta(days=1)
case = sys.argv[1].removeprefix("ranks-")


class Batches(torch.utils.data.IterableDataset):
    def __iter__(self):
        for number in itertools.count():
            burn(0.01)
            if case == "late-batches" and number % 20 == 10 * int(os.environ["RANK"]):
                burn(1.0)  # longer than the prefetch queue hides
            yield torch.rand(32)


def save():
    with tempfile.TemporaryFile(dir=".") as file:
        for _ in range(10):
            burn(0.18)
            torch.save(torch.zeros(2_500_000), file)
        os.fsync(file)


def device_seconds(has_turn):
    if case == "communicating":
        return 0.005
    return 0.25 if case == "long-sequences" and has_turn else 0.1


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", timeout=FOREVER)
    rank, other_group = dist.get_rank(), dist.new_group(timeout=FOREVER)
    gpu = SimGpu(rank)
    gpu.set_owner(os.getpid())
    breaks_at = 8 if case in ("one-hung", "deadlocked") else 60
    for step, batch in enumerate(torch.utils.data.DataLoader(Batches(), None, num_workers=1)):
        if step == 5 and rank == 0:
            print("training", flush=True)
        is_odd_one, has_turn = step == breaks_at and rank == 1, step % 2 == rank
        if is_odd_one and case.startswith("one-h"):
            threading.Event().wait()
        if has_turn and case == "late-steps":
            burn(0.15)
        gpu.launch(device_seconds(has_turn))
        gpu.synchronize(spin=False)  # two spinning ranks would fill a 2-core host
        gpu.enter_collective()
        if case == "communicating":
            time.sleep(0.4)  # a slow network
        dist.all_reduce(batch, group=other_group if is_odd_one and case.startswith("deadlock") else None)
        gpu.leave_collective()
        if case == "one-saves" and rank == 0 and step % 30 == 29:
            save()


if __name__ == "__main__":
    main()
