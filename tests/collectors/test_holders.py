"""Holders in a real container: its own PIDs, and its own /dev."""

import json
import shutil
import subprocess
import sys

import pytest

CONTAINER = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
PROGRAM = """
import json, subprocess, sys
from perfmon.collectors.processes.holders import is_local_holder

with open(sys.argv[1], "w") as device:
    holder = subprocess.Popen(["sleep", "60"], stdin=device)
stranger = subprocess.Popen(["sleep", "60"])
print(json.dumps([is_local_holder(pid) for pid in (holder.pid, stranger.pid, 4_194_001)]))
"""


@pytest.mark.parametrize(
    ("device", "stranger_passes"),
    [
        ("/dev/nvidiactl", False),
        ("/dev/kfd", False),
        ("/dev/other", True),  # with no driver's file to look for, any process is believed
    ],
)
def test_in_a_container_a_holder_must_have_the_drivers_device_open(device, stranger_passes):
    empty_dev = [*CONTAINER, "sh", "-c", 'mount -t tmpfs tmpfs /dev && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*empty_dev, "true"], capture_output=True).returncode:
        pytest.skip("needs user, mount and PID namespaces")
    argv = [*empty_dev, sys.executable, "-c", PROGRAM, device]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=True)
    assert json.loads(done.stdout) == [True, stranger_passes, False]
