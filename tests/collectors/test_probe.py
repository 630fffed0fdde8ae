"""Probes of real processes: where their loops wait, and which thread is the loop."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from perfmon.collectors.processes.holders import is_dead
from perfmon.collectors.processes.libraries import libraries_of
from perfmon.collectors.processes.probe import Prober
from perfmon.collectors.processes.table import ProcessTable
from perfmon.collectors.system import procfs
from perfmon.model.families import find_families
from perfmon.model.waits import shares_by_kind
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import end_tree

PRELUDE = """
import asyncio, os, queue, select, socket, sys, threading, time
def thread(work):
    started = threading.Thread(target=work, daemon=True)
    started.start()
    return started
def tick():
    while True:
        time.sleep(0.02)
        sum(range(50_000))
def ready(*words):
    print(*words, flush=True)
"""
WAITS = {
    "futex": "ready(); threading.Event().wait()",
    "timer": "ready(); import ctypes; ctypes.CDLL(None).sleep(60)",
    "poll": "ready(); select.poll().poll(60_000)",
    "input": "ready(); asyncio.run(asyncio.sleep(60))",
    "child": "ready(); sys.stdin.read()",
    "socket": "s = socket.create_server(('127.0.0.1', 0)); c = socket.create_connection(s.getsockname()); "
    "ready(); c.recv(1)",
}
LOOK = """
import json, sys
from perfmon.collectors.processes.signals import Tasks, wchan_works
from perfmon.collectors.system.procfs import KeptOpen
from perfmon.model.waits import kind_of
tasks = Tasks(KeptOpen(), denied=False)
print(json.dumps([wchan_works(), [kind_of(tasks.look(f"/proc/{pid}/task/{pid}")) for pid in sys.argv[1:]]]))
"""


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def started(code):
            """The process, and the words that it said when it was ready."""
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            process = subprocess.Popen(
                [sys.executable, "-c", PRELUDE + code], start_new_session=True, **pipes
            )
            stack.callback(process.stdin.close)
            stack.callback(end_tree, process)
            return process, process.stdout.readline().split()

        yield started


def probe_until(pid, is_wanted):
    pids = dict.fromkeys([pid, *procfs.children(pid, all_threads=True)], True)
    family = find_families(ProcessTable().describe(pids, {pid}), {pid})[pid]
    prober = Prober()

    def take():
        time.sleep(0.3)
        (probe,) = prober.take([family], {}).trainers
        return probe if probe.looks and is_wanted(probe) else None

    try:
        return wait_for(take)
    finally:
        prober.stop()


@pytest.mark.skipif(not shutil.which("gcc"), reason="hiding wchan needs gcc")
def test_with_no_wchan_the_system_call_tells_where_a_thread_sleeps(start, tmp_path):
    if procfs.read_int("/proc/sys/kernel/yama/ptrace_scope") and os.geteuid():
        pytest.skip("Yama hides the system call")
    library = tmp_path / "no_wchan.so"
    source = Path(__file__).parents[1] / "rigs" / "no_wchan.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    pids = [str(start(code)[0].pid) for code in WAITS.values()]

    def look():
        command = [sys.executable, "-c", LOOK, *pids]
        return json.loads(subprocess.check_output(command, env=os.environ | {"LD_PRELOAD": str(library)}))

    assert wait_for(lambda: look() == [False, list(WAITS)])


def test_the_loop_is_the_thread_that_started_the_workers(start):
    process, (thread,) = start("""
def loop():
    if os.fork() == 0:
        time.sleep(60)
    ready(threading.get_native_id())
    select.poll().poll(60_000)
thread(loop)
asyncio.run(asyncio.sleep(60))
""")
    probe = probe_until(process.pid, lambda probe: "poll" in shares_by_kind(probe.looks))
    assert probe.loop_thread == int(thread)


def test_with_no_workers_the_loop_is_the_thread_that_the_main_one_joins(start):
    process, (thread,) = start("loop = thread(tick); ready(loop.native_id); loop.join()")
    assert probe_until(process.pid, lambda probe: probe.loop_thread).loop_thread == int(thread)


def test_a_main_thread_that_takes_batches_from_threads_stays_the_loop(start):
    process, (thread,) = start("""
batches = queue.Queue()
def load():
    while True:
        time.sleep(0.05)
        batches.put(1)
ready(thread(load).native_id)
while True:
    batches.get()
""")
    probe = probe_until(process.pid, lambda probe: probe.thread_looks and probe.threads[0].runs > 40)
    assert probe.loop_thread is None and [each.id for each in probe.threads] == [int(thread)]


def test_a_server_is_told_from_a_client_by_its_sockets(start):
    server, (port,) = start("s = socket.create_server(('127.0.0.1', 0)); ready(s.getsockname()[1]); tick()")
    client, _ = start(f"c = socket.create_connection(('127.0.0.1', {int(port)})); ready(); tick()")
    found = [probe_until(process.pid, lambda probe: probe.sockets).sockets for process in (server, client)]
    assert [(sockets.listening, sockets.outgoing) for sockets in found] == [(1, 0), (0, 1)]


def test_a_zombie_is_dead(start):
    parent, (child,) = start("child = os.fork() or os._exit(0); ready(child); tick()")
    assert wait_for(lambda: is_dead(int(child))) and not is_dead(parent.pid)


def test_trainer_is_known_by_its_flags_and_lightning_by_its_log(start, tmp_path):
    (tmp_path / "lightning_logs").mkdir()
    process, _ = start(f"log = open('{tmp_path}/lightning_logs/events', 'w'); ready(); tick()")
    assert libraries_of(process.pid, "python fit.py") == ("lightning",)
    assert libraries_of(process.pid, "python run_clm.py --per_device_train_batch_size 8") == ("trainer",)
