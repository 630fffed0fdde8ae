"""What it costs to write and read a long recording of a simulated 8-GPU node.

python -m tests.benchmarks.recording [HOURS]
"""

import gzip
import itertools
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from perfmon.recording.reader import Recording
from perfmon.recording.recorder import Recorder
from tests.rigs.rounds import START, busy_rounds


def write(path, hours):
    """Five minutes of noise over and over: no block can tell."""
    rounds = list(busy_rounds(300))
    recorder = Recorder()
    recorder.start(path)
    for second, samples in zip(range(int(hours * 3600)), itertools.cycle(rounds)):
        shift = START + second - samples[0].time
        for sample in samples:
            recorder.add(
                replace(sample, time=round(sample.time + shift, 3), wall=round(sample.wall + shift, 3))
            )
    recorder.stop()
    assert not recorder.problem, recorder.problem


def cpu_seconds(function, *arguments):
    before = time.process_time()
    result = function(*arguments)
    return time.process_time() - before, result


def main(hours):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.jsonl.gz")
        writing, _ = cpu_seconds(write, path, hours)
        with gzip.open(path) as file:
            unpacked = file.seek(0, 2)
        print(f"{hours:g} h: {path.stat().st_size / 1e6:.0f} MB, {unpacked / 1e6:.0f} MB unpacked")
        print(f"writing: {writing / (hours * 36):.3f}% of a core")
        opening, (first, last) = cpu_seconds(lambda: Recording(path).span())
        print(f"opening: {opening * 1000:.1f} ms of CPU")
        recording, choice = Recording(path), random.Random(0)
        seeks = [cpu_seconds(next, recording.samples(choice.uniform(first, last)))[0] for _ in range(100)]
        print(f"slowest of 100 seeks: {max(seeks) * 1000:.1f} ms of CPU")
        reading, count = cpu_seconds(sum, (1 for _ in recording.samples()))
        print(f"decoding all {count} samples: {reading:.1f} s of CPU")
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 24)
