"""Stand-ins for scontrol and srun that replay simulated streams as a job of any number of 8-GPU nodes."""

import os
import select
import shlex
import sys
import time
from pathlib import Path

from perfmon.feeds import wire
from tests.rigs.rounds import busy_rounds

JOB = "1"
ROOT = Path(__file__).parents[2]


def simulated_job(folder, nodes):
    """Returns the environment in which `perfmon --job 1` follows that many simulated nodes."""
    description = (
        f"JobId={JOB} JobName=simulated UserId=user({os.getuid()}) GroupId=user(0) JobState=RUNNING "
        f"NodeList=simulated[0001-{nodes:04}]"
    )
    scripts = {
        "scontrol": shlex.join(["echo", description]),
        "srun": f"cd {shlex.quote(str(ROOT))}; exec {shlex.quote(sys.executable)} -m {__name__} {nodes}",
    }
    for name, script in scripts.items():
        Path(folder, name).write_text(f"#!/bin/sh\n{script}\n")
        Path(folder, name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def _stream(nodes):
    """Each node sends a round a second, at its own moment and by its own clock, until the input ends."""
    streams = [
        busy_rounds(10**9, f"simulated{task + 1:04}", start=1e9 + 1000 * task) for task in range(nodes)
    ]
    due = time.monotonic()
    while True:
        for task, stream in enumerate(streams):
            pieces = wire.frame(next(stream)).splitlines(keepends=True)
            sys.stdout.buffer.write(b"".join(b"%3d: %s" % (task, piece) for piece in pieces))
            sys.stdout.buffer.flush()
            due += 1 / nodes
            while select.select([0], [], [], max(0, due - time.monotonic()))[0]:
                if not os.read(0, 4096):
                    return


if __name__ == "__main__":
    _stream(int(sys.argv[1]))
