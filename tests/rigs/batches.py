"""A dataset whose batches cost what a scenario says, and the things that it waits for."""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import random
import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

import torch
from scenarios import Scenario

BLOB_MIB = 512
HEALTHY_BATCH_CPU = 0.015
PR_SET_NAME = 15


def burn(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(3000))


class Batches(torch.utils.data.Dataset):
    """`faulty` is a shared flag: while it is off, batches are cheap."""

    def __init__(self, scenario: Scenario, scratch: Path, faulty) -> None:
        self.scenario, self.faulty = scenario, faulty
        self.blob, self.lock = scratch / "blob", scratch / "lock"
        self.port = start_server() if scenario.source == "read_server" else 0
        self.names = [f"sample/{i:040d}.jpg" for i in range(scenario.shared_objects)]
        self.ready = False
        if scenario.source in ("read_direct", "read_mapped"):
            write_blob(self.blob)

    def __len__(self) -> int:
        return self.scenario.epoch_steps

    def __getitem__(self, index: int) -> torch.Tensor:
        if not self.ready:
            burn(self.scenario.worker_setup)
            self.ready = True
        if not self.faulty.value:
            burn(HEALTHY_BATCH_CPU)
            return torch.ones(1 << 18)
        if self.scenario.source:
            getattr(self, self.scenario.source)()
        if self.names:  # taking a reference writes to the object, which un-shares its page
            random.choices(self.names, k=100)
        burn(self.scenario.batch_cpu)
        return torch.ones(1 << 18)

    def start_worker(self, number: int) -> None:
        if self.scenario.unnamed:
            ctypes.CDLL(None).prctl(PR_SET_NAME, b"python")
        if self.scenario.worker_cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: self.scenario.worker_cores])

    def read_direct(self) -> None:
        descriptor, buffer = os.open(self.blob, os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, 65536)
        until = time.monotonic() + 0.25  # by time, so that it is slow on any disk
        while time.monotonic() < until:
            os.preadv(descriptor, [buffer], random.randrange(BLOB_MIB * 16) * 65536)
        os.close(descriptor)

    def read_mapped(self) -> None:
        with open(self.blob, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
                pages.madvise(mmap.MADV_RANDOM)
                until = time.monotonic() + 0.25
                while time.monotonic() < until:
                    pages[random.randrange(len(pages))]

    def read_server(self) -> None:
        with socket.create_connection(("127.0.0.1", self.port), timeout=30) as connection:
            connection.recv(1)

    def read_locked(self) -> None:
        with open(self.lock, "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            burn(0.12)

    def read_subprocess(self) -> None:
        subprocess.run(["sleep", "1.5"], check=True)


class SlowReply(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        time.sleep(0.3)
        self.request.sendall(b"!")


def start_server() -> int:
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), SlowReply)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]


def write_blob(path: Path) -> None:
    block = os.urandom(1 << 20)
    with open(path, "wb") as file:
        for _ in range(BLOB_MIB):
            file.write(block)
        os.fsync(file.fileno())


def enable_pin_thread() -> None:
    """Run PyTorch's real pin-memory thread without CUDA; a plain copy stands in for pinning."""
    torch.accelerator.is_available = lambda: True
    torch.accelerator.current_device_index = lambda: 0
    torch.accelerator.current_accelerator = lambda *_, **__: torch.device("cuda")
    torch.accelerator.set_device_index = lambda index: None
    torch.utils.data._utils.pin_memory.pin_memory = lambda data, device=None: data.clone()
