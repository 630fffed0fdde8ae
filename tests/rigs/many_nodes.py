"""Stand-ins for scontrol and srun that send simulated streams as a job of any number of 8-GPU nodes."""

import os
import re
import select
import shlex
import sys
import time
from pathlib import Path

from perfmon.feeds import wire
from tests.rigs.large_job import LargeJob

JOB = "1"
ROOT = Path(__file__).parents[2]


def simulated_job(folder, nodes):
    """Returns the environment in which `perfmon --job 1` follows that many simulated nodes."""
    description = (
        f"JobId={JOB} JobName=simulated UserId=user({os.getuid()}) GroupId=user(0) JobState=RUNNING "
        f"NodeList=simulated[0001-{nodes:04}]"
    )
    stream = shlex.join([sys.executable, "-m", __name__, str(folder), str(nodes)])
    scripts = {
        "scontrol": shlex.join(["echo", description]),
        "srun": f'[ "$1" = --version ] && exit; cd {shlex.quote(str(ROOT))}; exec {stream} "$@"',
    }
    for name, script in scripts.items():
        Path(folder, name).write_text(f"#!/bin/sh\n{script}\n")
        Path(folder, name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def plant(folder, fault):
    """One of `large_job`'s faults. It begins with the next round."""
    Path(folder, "fault").write_text(fault)


def _stream(folder, nodes, interval):
    """Each node sends its rounds at its own moment, until the input ends."""
    job, fault = LargeJob(nodes, interval), Path(folder, "fault")
    due = time.monotonic()
    while True:
        for task, text in enumerate(job.next_rounds(fault.read_text() if fault.exists() else None)):
            pieces = wire.frame_lines(text).splitlines(keepends=True)
            sys.stdout.buffer.write(b"".join(b"%3d: %s" % (task, piece) for piece in pieces))
            sys.stdout.buffer.flush()
            due += interval / nodes
            while select.select([0], [], [], max(0, due - time.monotonic()))[0]:
                if not os.read(0, 4096):
                    return


if __name__ == "__main__":
    asked = re.search(r'"interval":([0-9.]+)', sys.argv[-1])  # in the agent's command line
    _stream(sys.argv[1], int(sys.argv[2]), max(1, round(float(asked[1]))))
