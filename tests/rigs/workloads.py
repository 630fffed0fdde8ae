"""Starts a scenario from train.py on fresh simulated devices, as an ordinary user."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import psutil

from tests.rigs import simgpu, vendor_tools
from tests.rigs.scenarios import SCENARIOS
from tests.rigs.waiting import wait_for

RIGS = Path(__file__).parent
PERFMON = [sys.executable, "-m", "perfmon"]
CPU_CGROUP = Path("/sys/fs/cgroup/cpu")


def can_set_quota():
    return os.geteuid() == 0 and (CPU_CGROUP / "cpu.cfs_quota_us").exists()


@cache
def ordinary_user():
    """Popen's options to drop root. Empty if we are not root, or only root may run this installation."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    with contextlib.suppress(OSError):
        if subprocess.run([*PERFMON, "--help"], cwd="/", capture_output=True, **options).returncode == 0:
            return options
    return {}


class Bench:
    """A folder with simulated devices, and processes that end with it."""

    def __init__(self, stack, gpus=0, tiles=False):
        self._stack = stack
        self.folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="perfmon-", dir="/var/tmp"))
        )
        self.environment = {
            "PATH": os.defpath,
            "HOME": str(self.folder),
            "NVML_SIM": str(self.folder),
            "LANG": "C.UTF-8",
        }
        self.rigs = self.folder / "rigs"
        shutil.copytree(RIGS, self.rigs, ignore=shutil.ignore_patterns("__pycache__"))
        if gpus:
            self.environment |= simgpu.make_node(self.folder, gpus)
        if tiles:
            self.tools = vendor_tools.install(self.folder, "sntilestat")
            self.tools.configure("sntilestat", rdus=4)
            self.environment |= self.tools.environment
        self.user = ordinary_user()
        if self.user:
            for path in (self.folder, *self.folder.iterdir()):
                os.chown(path, self.user["user"], self.user["group"])

    def start(self, command, **options):
        defaults = {
            "env": self.environment,
            "cwd": self.folder,
            "stdout": subprocess.PIPE,
            "text": True,
            **self.user,
        }
        process = subprocess.Popen(command, start_new_session=True, **defaults | options)
        self._stack.callback(end_tree, process)
        return process

    def train(self, name, *arguments):
        """Return once it has made its first step."""
        scenario = SCENARIOS[name]
        cgroup = self._cgroup(scenario.quota) if scenario.quota else None
        for _ in range(scenario.neighbours):
            neighbour = self.start([sys.executable, "-c", "while True: pass"])
            os.sched_setaffinity(neighbour.pid, sorted(os.sched_getaffinity(0))[-scenario.cores :])
        with open(self.folder / "train.log", "a") as log:
            command = [sys.executable, str(self.rigs / "train.py"), name, *map(str, arguments)]
            trainer = self.start(command, stderr=log)
        if cgroup:
            (cgroup / "cgroup.procs").write_text(str(trainer.pid))
        started = any(line.strip() == "training" for line in trainer.stdout)
        assert started, (self.folder / "train.log").read_text()
        return trainer

    def _cgroup(self, cores):
        folder = CPU_CGROUP / self.folder.name
        folder.mkdir()
        self._stack.callback(wait_for, lambda: _removed(folder))
        (folder / "cpu.cfs_quota_us").write_text(str(round(cores * 100_000)))
        return folder


def _removed(folder):
    with contextlib.suppress(OSError):
        folder.rmdir()
    return not folder.exists()


def end_tree(process):
    """End a process that we started, and its descendants, which torchrun puts in sessions of their own."""
    if process.poll() is None:
        for member in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    if process.stdout:
        process.stdout.close()


def bench_for(stack, name):
    scenario = SCENARIOS[name]
    gpus = scenario.ranks + scenario.spare_gpu if scenario.device in ("gpu", "mig") else 0
    return Bench(stack, gpus, tiles=scenario.device == "tiles")
