#!/usr/bin/env python3
"""A real PyTorch DataLoader loop with one planted fault (see scenarios.py), feeding a simulated device.

It prints "training" at the first step, "dip" after each pause, and at the end the device's true busy
share and the step rate. Scratch files go to the NVML_SIM folder, which must be on a real disk.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import multiprocessing
import os
import select
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from batches import Batches, burn, enable_pin_thread
from scenarios import SCENARIOS, Scenario
from simgpu import Reason, SimGpu
from vendor_tools import SimTiles

DIP_SECONDS = 0.3


class NoDevice(SimTiles):
    """A step that takes its time and shows on no accelerator."""

    def __init__(self) -> None:
        self._free_at = 0.0

    def set_owner(self, pid: int) -> None:
        pass

    def launch(self, seconds: float, load: float) -> None:
        self._free_at = time.time() + seconds


def open_device(scenario: Scenario, index: int):
    if scenario.device == "tiles":
        device = SimTiles(range(4 * index, 4 * index + 4), None, *scenario.tile_loads)
    else:
        device = SimGpu(index) if scenario.device else NoDevice()
    if scenario.device == "mig":
        device.partition(1)
    if scenario.spare_gpu:
        SimGpu(index + 1).set_owner(os.getpid())
    device.set_owner(os.getpid())
    return device


def make_loader(scenario: Scenario, scratch: Path, faulty) -> torch.utils.data.DataLoader:
    if scenario.pin:
        enable_pin_thread()
    batches = Batches(scenario, scratch, faulty)
    return torch.utils.data.DataLoader(
        batches,
        batch_size=None,
        num_workers=scenario.workers,
        pin_memory=scenario.pin,
        persistent_workers=scenario.persistent,
        worker_init_fn=batches.start_worker,
        multiprocessing_context=scenario.start if scenario.workers else None,
    )


def set_fault(scenario: Scenario, device, on: bool, all_cores: set[int]) -> None:
    """The faults that are not in the dataset or the loop."""
    if scenario.hot:
        device.throttle(Reason.HARDWARE_THERMAL if on else Reason.NONE)
    if scenario.cores:
        cores = sorted(all_cores)[-scenario.cores :] if on else all_cores
        for pid in (os.getpid(), *(child.pid for child in multiprocessing.active_children())):
            for thread in os.listdir(f"/proc/{pid}/task"):
                os.sched_setaffinity(int(thread), cores)


class Loop:
    def __init__(self, scenario: Scenario, args: argparse.Namespace, rank: int, barrier) -> None:
        self.scenario, self.args, self.rank, self.barrier = scenario, args, rank, barrier
        self.scratch = Path(os.environ.get("NVML_SIM") or os.environ["VENDOR_SIM"])
        self.has_fault = scenario.all_ranks or rank == scenario.ranks - 1
        self.faulty = multiprocessing.RawValue("b", self.has_fault and not args.healthy_for)
        self.device = open_device(scenario, args.gpu + rank)
        self.weights = torch.ones(scenario.checkpoint_mib << 18) if scenario.checkpoint_every else None
        self.kept: list[bytes] = []
        self.steps = 0

    def step(self) -> None:
        scenario, device, faulty = self.scenario, self.device, self.faulty.value
        device.synchronize(scenario.spin)
        device.launch(scenario.step * (scenario.heavier if faulty else 1), scenario.load)
        if not scenario.overlap:
            device.synchronize(scenario.spin)
        if self.barrier and scenario.peers_sleep:
            self.barrier()
        elif self.barrier:
            device.enter_collective()
            self.barrier()
            device.leave_collective()
        self.steps += 1
        if not faulty:
            return
        burn(scenario.main_cpu)
        if scenario.main_poll:
            select.poll().poll(1000 * scenario.main_poll)
        if scenario.leak_mib:
            self.kept.append(b"x" * (scenario.leak_mib << 20))
        if scenario.checkpoint_every and self.steps % scenario.checkpoint_every == 0:
            with open(self.scratch / "checkpoint.pt", "wb") as file:
                torch.save(self.weights, file)
                os.fsync(file.fileno())

    def say(self, words: str) -> None:
        if self.rank == 0:
            print(words, flush=True)

    def run(self) -> None:
        scenario, args, cores = self.scenario, self.args, os.sched_getaffinity(0)
        if scenario.decoy:
            multiprocessing.get_context("fork").Process(target=time.sleep, args=(3600,), daemon=True).start()
        validation = torch.utils.data.DataLoader(
            range(8),
            num_workers=scenario.validation_workers,
            persistent_workers=scenario.validation_workers > 0,
        )
        list(validation)
        loader = make_loader(scenario, self.scratch, self.faulty)
        if scenario.compile_seconds:
            self.say("training")
            self.device.launch(0.2, scenario.load)
            burn(scenario.compile_seconds)
        began = previous = 0.0
        while True:
            for _batch in loader:
                now = time.time()
                began = began or now
                faulty = self.has_fault and 0 <= now - began - args.healthy_for < args.fault_for
                if faulty != self.faulty.value or not self.steps:
                    self.faulty.value = faulty
                    set_fault(scenario, self.device, faulty, cores)
                if not self.steps and not scenario.compile_seconds:
                    self.say("training")
                elif scenario.periodic and now - previous > scenario.step + DIP_SECONDS:
                    self.say(f"dip {now}")
                previous = now
                self.step()
                done = self.steps >= args.steps if args.steps else now - began > args.seconds
                if self.is_over(done) if scenario.ranks > 1 else done:
                    return self.report(time.time() - began)
            if scenario.rests and time.time() - began > 2.5:
                return asyncio.run(asyncio.sleep(args.seconds))

    def is_over(self, mine: bool) -> bool:
        """All ranks must stop after the same step."""
        flag = self.scratch / f"last-step-{self.args.gpu}"
        if mine and self.rank == 0 and not flag.exists():
            flag.with_suffix(".draft").write_text(str(self.steps + 2))
            flag.with_suffix(".draft").replace(flag)
        return flag.exists() and self.steps >= int(flag.read_text())

    def report(self, elapsed: float) -> None:
        busy = round(self.steps * self.scenario.step / elapsed, 2)
        self.say(json.dumps({"gpu_busy": busy, "steps_per_second": round(self.steps / elapsed, 2)}))


def run_rank(scenario: Scenario, args: argparse.Namespace, rank: int, barrier) -> None:
    loop = Loop(scenario, args, rank, barrier)
    try:
        loop.run()
    finally:
        loop.device.set_owner(0)


def run_in_group(rank: int, scenario: Scenario, args: argparse.Namespace) -> None:
    meeting = f"file://{os.environ['NVML_SIM']}/meeting"
    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=scenario.ranks)
    run_rank(scenario, args, rank, torch.distributed.barrier)


def launch_ranks(scenario: Scenario, args: argparse.Namespace) -> None:
    """A rank that is given its number in a variable is this file, run again."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if "LOCAL_RANK" in os.environ:
        run_in_group(int(os.environ["LOCAL_RANK"]), scenario, args)
    elif scenario.launcher == "torchrun":
        launcher = ["torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={scenario.ranks}"]
        subprocess.run([sys.executable, "-m", *launcher, *sys.argv], check=True)
    elif scenario.launcher == "spawn":
        torch.multiprocessing.spawn(run_in_group, (scenario, args), scenario.ranks)
    elif scenario.launcher == "a-rank":
        for rank in range(scenario.ranks - 1):
            variables = {"LOCAL_RANK": str(rank), "MASTER_PORT": "29500"}
            subprocess.Popen([sys.executable, *sys.argv], env=os.environ | variables)
        run_in_group(scenario.ranks - 1, scenario, args)
    else:
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(scenario.ranks)
        ranks = [
            context.Process(target=run_rank, args=(scenario, args, n, barrier.wait))
            for n in range(scenario.ranks)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--steps", type=int, help="stop after this many steps, however long they take")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--gpu", type=int, default=0, help="the first GPU, or group of four tiles")
    parser.add_argument("--healthy-for", type=float, default=0, help="seconds before the fault begins")
    parser.add_argument("--fault-for", type=float, default=float("inf"))
    parser.add_argument("--set", type=json.loads, default={}, help="other fields of the scenario, as JSON")
    args = parser.parse_args()
    scenario = replace(SCENARIOS[args.scenario], **args.set)
    if args.workers is not None:
        scenario = replace(scenario, workers=args.workers)
    torch.set_num_threads(1)
    if scenario.ranks > 1:
        launch_ranks(scenario, args)
    else:
        run_rank(scenario, args, 0, None)


if __name__ == "__main__":
    main()
