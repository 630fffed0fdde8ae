"""The real command, and a small simulated job for it to watch."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.rigs.simgpu import SimGpu, make_node
from tests.rigs.workloads import PERFMON, RIGS, end_tree


def perfmon(*arguments, environment=None, status=0, **options):
    command = [*PERFMON, *map(str, arguments)]
    defaults = {"capture_output": True, "text": True, "timeout": 90, "stdin": subprocess.DEVNULL}
    result = subprocess.run(command, env=os.environ | (environment or {}), **defaults | options)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result


def once(*arguments, **options):
    (node,) = json.loads(perfmon("--json", "--once", *arguments, **options).stdout)["nodes"]
    return node


def refusal(*arguments, **options):
    """The one line with which the command fails."""
    (line,) = perfmon(*arguments, status=1, **options).stderr.splitlines()
    return line


@contextlib.contextmanager
def started(command, environment=None, **options):
    defaults = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
    environment = os.environ | (environment or {})
    process = subprocess.Popen(
        list(map(str, command)), env=environment, start_new_session=True, **defaults | options
    )
    try:
        yield process
    finally:
        end_tree(process)


def python(code, *arguments, **options):
    return started([sys.executable, "-c", code, *arguments], **options)


@dataclass
class SmallJob:
    folder: Path
    environment: dict

    def stall(self, on=True):
        (self.folder / "stall").touch() if on else (self.folder / "stall").unlink()

    def gpu(self, index):
        return SimGpu(index, self.folder)


@contextlib.contextmanager
def small_job(folder, gpus=1):
    """A healthy trainer with two workers on each of some simulated GPUs."""
    environment = make_node(folder, gpus)
    command = [sys.executable, RIGS / "busy_node.py", "--gpus", gpus, "--workers", 2, "--others", 0]
    with started(command, environment) as node:
        assert node.stdout.readline()
        yield SmallJob(folder, environment)
