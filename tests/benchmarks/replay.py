"""How replay copes with a long recording of the standard node, on a real terminal at 200x50.

python -m tests.benchmarks.replay [--hours 24 240]
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from perfmon.units import stopwatch
from tests.benchmarks.cost import FIGURES, PERFMON, SIZE, drain
from tests.rigs.standard_node import write_long_recording
from tests.rigs.terminal import Terminal

SEEKS = 20


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def seek_seconds(terminal, offset):
    terminal.press("g", str(offset))
    terminal.wait_for(f": {offset}")
    before, began = len(terminal.output), time.monotonic()
    terminal.press("\r")
    drain([terminal], 10, lambda: "◆".encode() in terminal.output[before:])  # the scrubber has moved
    took = time.monotonic() - began
    terminal.wait_for(f"{stopwatch(offset)} ")
    return took


def measure(path, hours):
    with Terminal([PERFMON, "replay", path], SIZE) as terminal:
        drain([terminal], 20, lambda: FIGURES.search(terminal.output))
        first = time.monotonic() - terminal.started
        terminal.press(" ")
        seeks = [seek_seconds(terminal, random.randrange(int(hours * 3600))) for _ in range(SEEKS)]
        while "read " in terminal.text.splitlines()[-2]:
            drain([terminal], 1)
        surveyed = time.monotonic() - terminal.started
        return first, max(seeks), peak_megabytes(terminal.process.pid), surveyed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hours", type=float, nargs="+", default=[24, 240])
    missed = False
    for hours in parser.parse_args().hours:
        with tempfile.TemporaryDirectory() as scratch:
            first, seek, memory, surveyed = measure(
                write_long_recording(Path(scratch, "long.jsonl.gz"), hours), hours
            )
        print(
            f"{hours:g} h: first frame {first:.2f} s, slowest of {SEEKS} seeks {seek:.2f} s, "
            f"peak {memory:.0f} MB, scrubber filled in {surveyed:.0f} s",
            flush=True,
        )
        missed |= first >= 1 or seek >= 0.3 or memory > 100
    sys.exit(missed)


if __name__ == "__main__":
    main()
