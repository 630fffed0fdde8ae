"""The lessons' training job: a real PyTorch loop that feeds a simulated device."""

import itertools
import os
from urllib.request import urlopen

import torch
import torch.distributed as dist
from data import make_loader
from plan import PLAN, RANK, SERVER, for_cpu_seconds, for_seconds, has_fault
from simgpu import Reason, SimGpu
from tqdm import tqdm
from vendor_tools import SimTiles

SHARD_MIB = 16
SAVE_SECONDS = 2.0  # on any disk
EVALUATION_SECONDS = 2.0
SCORES = torch.rand(100_000)
LEAKED_MIB = 8  # at each step
TOP_CLOCK_MHZ, HOT_CLOCK_MHZ = 1980, 1100

kept_outputs = []


def open_device():
    if PLAN.first_tile is None:
        device = SimGpu(RANK)
    else:
        device = SimTiles(range(PLAN.first_tile, PLAN.first_tile + 4), None, *PLAN.tile_loads)
    device.set_owner(os.getpid())
    if PLAN.spare_gpu:
        SimGpu(RANK + 1).set_owner(os.getpid())
    return device


def train_step(device):
    seconds = PLAN.step_seconds
    if PLAN.overheats and has_fault():
        device.throttle(Reason.SOFTWARE_THERMAL, HOT_CLOCK_MHZ)
        seconds *= TOP_CLOCK_MHZ / HOT_CLOCK_MHZ
    device.launch(seconds)
    if PLAN.leaks and has_fault():
        kept_outputs.append(torch.ones(LEAKED_MIB << 18))
    device.synchronize(spin=False)  # spinning ranks would fill a small host


def average_gradients(device, gradients):
    device.enter_collective()
    dist.all_reduce(gradients)
    device.leave_collective()


def compute_metrics():
    for _ in for_cpu_seconds(PLAN.metrics_seconds):
        torch.argsort(SCORES)


def evaluate():
    for _ in for_cpu_seconds(EVALUATION_SECONDS):
        torch.argsort(SCORES)


def save_checkpoint(weights):
    with open("checkpoint.pt", "wb") as file:
        for _ in for_seconds(SAVE_SECONDS):
            torch.save(weights, file)
            os.fsync(file)


def upload_metrics():
    urlopen(f"{SERVER}/metrics")


def after_step(step, weights):
    compute_metrics()
    if PLAN.evaluate_every and step % PLAN.evaluate_every == 0:
        evaluate()
    if PLAN.save_every and step % PLAN.save_every == 0:
        save_checkpoint(weights)
    if PLAN.hangs:
        upload_metrics()


def batches_of(loader):
    while True:
        yield from loader


def train():
    device, loader = open_device(), make_loader()
    weights = torch.ones(SHARD_MIB << 18) if PLAN.save_every else None
    faulty_steps = itertools.count()
    for step, batch in enumerate(tqdm(batches_of(loader), total=50_000, disable=RANK != 0)):
        train_step(device)
        if PLAN.ranks > 1:
            average_gradients(device, batch)
        if step == 1:
            print("training", flush=True)
        if has_fault():
            after_step(next(faulty_steps), weights)


if __name__ == "__main__":
    torch.set_num_threads(1)
    if PLAN.one_core:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if PLAN.ranks > 1:
        dist.init_process_group("gloo", f"file://{os.getcwd()}/meeting", rank=RANK, world_size=PLAN.ranks)
    train()
