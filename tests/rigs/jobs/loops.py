"""Plain loops, thread pools and servers on one simulated GPU. The argument is a name in job_cases.py."""

import asyncio
import collections
import concurrent.futures
import hashlib
import http.server
import itertools
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import torch
from batches import burn
from simgpu import SimGpu

STEP_SECONDS = 0.1
HOST_PID = 3_999_999
CLIENT = """
import sys, time, urllib.request
while True:
    urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}/").read()
    time.sleep(0.85)
"""
gpu = SimGpu(0)


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        for number in itertools.count():
            self.make(number)
            yield torch.rand(32)


def loader(workers, make):
    return torch.utils.data.DataLoader(Batches(make), None, num_workers=workers)


def costing(seconds):
    return lambda _: burn(seconds)


def pool(threads, make):
    executor = concurrent.futures.ThreadPoolExecutor(threads)
    pending = collections.deque(executor.submit(make, 0) for _ in range(threads))
    while True:
        yield pending.popleft().result()
        pending.append(executor.submit(make, 0))


def hash_for(seconds):
    """Work that releases the GIL."""
    block, end = bytes(1 << 20), time.thread_time() + seconds
    while time.thread_time() < end:
        hashlib.sha256(block)


def silent_from(batch):
    """A server that accepts and never answers, asked with a long time-out as S3 clients are."""

    def make(number):
        if number == batch:
            server = socket.create_server(("127.0.0.1", 0))
            socket.create_connection(server.getsockname(), timeout=600).recv(1)

    return make


def train(batches, seconds=STEP_SECONDS, load=0.8, after_step=None):
    for step, _ in enumerate(batches):
        gpu.launch(seconds, load)
        gpu.synchronize(spin=False)  # a spin in Python would hold the GIL, as CUDA's does not
        if step == (5 if seconds < 1 else 0):
            print("training", flush=True)
        if after_step:
            after_step(step)


def train_in_thread(batches):
    """As Ray Train does: the main thread sits in an event loop."""
    threading.Thread(target=train, args=(batches,), daemon=True).start()
    asyncio.run(asyncio.sleep(3600))


def train_in_joined_thread(batches):
    thread = threading.Thread(target=train, args=(batches,))
    thread.start()
    thread.join()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        gpu.launch(0.15)
        gpu.synchronize()
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def serve(with_client):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    train(range(20))
    if with_client:
        subprocess.Popen([sys.executable, "-c", CLIENT, str(server.server_port)])
    server.serve_forever()


def notebook():
    train(range(8))
    asyncio.run(asyncio.sleep(3600))


def stop_at(step):
    return lambda now: os.kill(os.getpid(), signal.SIGSTOP) if now == step else None


def zombie():
    if os.fork() == 0:
        gpu.set_owner(os.getpid())
        train(range(60))
        os._exit(1)
    time.sleep(3600)


def with_host_pids():
    gpu.set_owner(HOST_PID)
    train(loader(0, costing(0.12)))


def beside_a_starved_loader():
    code = f"import sys; sys.path[:] = {sys.path}; import loops; loops.exhaust()"
    subprocess.Popen(["setsid", "--fork", sys.executable, "-c", code, str(os.getpid())]).wait()
    train(loader(0, costing(0)))


def exhaust():
    """Another program of the same user, with no device. It ends with the job."""
    for _ in loader(1, costing(0.05)):
        if not os.path.exists(f"/proc/{sys.argv[1]}"):
            return


CASES = {
    "pool-healthy": lambda: train(pool(2, costing(0.03))),
    "pool-gil": lambda: train(pool(4, costing(0.2))),
    "pool-no-prefetch": lambda: train(pool(1, lambda _: hash_for(0.12))),
    "pool-io": lambda: train(pool(2, lambda _: time.sleep(0.5))),
    "thread-one-worker": lambda: train_in_thread(loader(1, costing(0.2))),
    "thread-no-workers": lambda: train_in_joined_thread(loader(0, costing(0.12))),
    "thread-blocked-workers": lambda: train_in_thread(loader(2, lambda _: time.sleep(0.5))),
    "mild-one-worker": lambda: train(loader(1, costing(0.115))),
    "mild-no-workers": lambda: train(loader(0, costing(0.015))),
    "logging": lambda: train(loader(1, costing(0.01)), after_step=lambda n: time.sleep(1.2 * (n % 30 == 29))),
    "long-steps": lambda: train(loader(1, costing(0.1)), seconds=25),
    "light-model": lambda: train(loader(1, costing(0.002)), load=0.02),
    "server-at-rest": lambda: serve(with_client=False),
    "server-light-load": lambda: serve(with_client=True),
    "notebook-late": notebook,
    "worker-hangs": lambda: train(loader(1, silent_from(60))),
    "worker-hung": lambda: train(loader(1, silent_from(8))),
    "stopped": lambda: train(loader(1, costing(0.01)), after_step=stop_at(8)),
    "zombie": zombie,
    "host-pids": with_host_pids,
    "bystander": beside_a_starved_loader,
}

if __name__ == "__main__":
    multiprocessing.set_start_method("fork")
    torch.set_num_threads(1)
    gpu.set_owner(os.getpid())
    CASES[sys.argv[1]]()
