"""What it costs to replay and to report on a long CSV log of nvidia-smi: 8 simulated GPUs, each second.

python -m tests.benchmarks.logs [HOURS]
"""

import compileall
import random
import re
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import perfmon
from perfmon.feeds.vendor_logs import LogFile
from tests.benchmarks.cost import FIGURES, PERFMON, SIZE, drain
from tests.benchmarks.replay import peak_megabytes
from tests.benchmarks.report import measure
from tests.rigs.terminal import Terminal

GPUS = 8
HEADER = (
    "timestamp, index, name, utilization.gpu [%], utilization.memory [%], "
    "memory.used [MiB], memory.total [MiB], power.draw [W], temperature.gpu\n"
)


def write_log(path, hours):
    chance = random.Random(0)
    with path.open("w") as file:
        file.write(HEADER)
        for second in range(round(hours * 3600)):
            stamp = format(datetime(2026, 3, 17) + timedelta(seconds=second), "%Y/%m/%d %H:%M:%S")
            for gpu in range(GPUS):
                file.write(
                    f"{stamp}.{gpu * 20 + chance.randrange(20):03}, {gpu}, Simulated H100 80GB, "
                    f"{chance.randint(92, 100)} %, {chance.randint(30, 60)} %, "
                    f"{chance.randint(60000, 60400)} MiB, 81559 MiB, "
                    f"{chance.uniform(500, 690):.2f} W, {chance.randint(58, 70)}\n"
                )
    return path


def replay(path):
    """Whether the first frame came within a second, and memory stayed flat while all of the log was read."""
    with Terminal([PERFMON, "replay", path], SIZE) as terminal:
        drain([terminal], 60, lambda: FIGURES.search(terminal.output))
        first = time.monotonic() - terminal.started
        terminal.press(" ")
        drain([terminal], 3)
        while re.search(r"read \d+%", terminal.text):
            drain([terminal], 1)
        surveyed, memory = time.monotonic() - terminal.started, peak_megabytes(terminal.process.pid)
    print(
        f"replay: first frame {first:.2f} s, scrubber filled in {surveyed:.0f} s, {memory:.0f} MB", flush=True
    )
    return first < 1 and memory < 100


def main(hours):
    compileall.compile_dir(Path(perfmon.__file__).parent, quiet=1)  # as an installation does
    with tempfile.TemporaryDirectory() as folder:
        log = write_log(Path(folder, "gpus.csv"), hours)
        passed = [measure(f"report of {hours:g} h", 15 * hours / 24, log), replay(log)]
        began = time.process_time()
        samples = sum(1 for _ in LogFile(log).samples())
        print(f"parsing alone: {samples:,} samples in {time.process_time() - began:.1f} s of CPU")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 24)
