"""Starts the ranks of train.py as torchrun does, without the seconds that torchrun takes to start."""

import os
import subprocess
import sys

from plan import PLAN

ranks = []
for rank in range(PLAN.ranks):
    variables = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": PLAN.ranks, "MASTER_PORT": 29500}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    ranks.append(
        subprocess.Popen([sys.executable, "train.py"], env=environment | {"GLOO_SOCKET_IFNAME": "lo"})
    )
for process in ranks:
    process.wait()
