"""Records the demo's lessons from real PyTorch loops on simulated devices.

python -m tests.make_lessons [NAME...]

Their captions are written against the timings here.
"""

import contextlib
import sys
import time
from pathlib import Path

from perfmon.recording.reader import Recording
from tests.rigs.published import publish
from tests.rigs.workloads import PERFMON, Bench

FOLDER = Path(__file__).parents[1] / "perfmon" / "lessons"
SECONDS = 45
LATE = ("--healthy-for", 14)  # the fault begins about 10 s into the recording
RDU_LARGE = '{"step": 0.6, "main_cpu": 0.05, "batch_cpu": 0.05}'
# By file name: GPUs (or none, for tiles), and the arguments of each train.py.
LESSONS = {
    "01-healthy": (1, [("healthy-spin",)]),
    "02-too-few-workers": (1, [("one-worker", *LATE)]),
    "03-too-few-cores": (1, [("one-core", *LATE)]),
    "04-slow-storage": (1, [("disk", *LATE)]),
    "05-checkpoint": (
        1,
        [("checkpoint", "--healthy-for", 10, "--set", '{"checkpoint_every": 130, "checkpoint_mib": 1200}')],
    ),
    "06-straggler": (8, [("straggler", *LATE, "--set", '{"ranks": 8, "step": 0.4, "batch_cpu": 1.0}')]),
    "07-rdu-loader": (0, [("one-worker-tiles", *LATE, "--set", '{"step": 1.0, "batch_cpu": 2.5}')]),
    "08-rdu-small-model": (0, [("healthy-tiles", "--set", RDU_LARGE), ("small-model", "--gpu", 2)]),
    "09-workers-blocked": (1, [("server", *LATE)]),
    "10-slow-loop": (1, [("slow-loop", *LATE)]),
}


def record(name, gpus, runs):
    with contextlib.ExitStack() as stack:
        bench = Bench(stack, gpus, tiles=not gpus)
        for scenario, *arguments in runs:
            bench.train(scenario, "--seconds", 600, *arguments)
        time.sleep(3.5)
        raw = bench.folder / "raw.jsonl.gz"
        assert bench.start([*PERFMON, "record", raw, "--duration", str(SECONDS)]).wait() == 0
        publish(Recording(raw).samples(), FOLDER / f"{name}.jsonl.gz", command="python train.py")


if __name__ == "__main__":
    for name, (gpus, runs) in LESSONS.items():
        if len(sys.argv) == 1 or name.partition("-")[2] in sys.argv[1:]:
            record(name, gpus, runs)
            print(name, flush=True)
