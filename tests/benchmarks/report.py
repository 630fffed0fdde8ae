"""What it costs to report on a day's recording of the standard node, and on a large IPM log.

python -m tests.benchmarks.report [HOURS]
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.rigs.ipm_log import write_log
from tests.rigs.standard_node import never, write_long_recording

MOST_BYTES = 100e6


def always(second, trainer):
    return True


def measure(label, most_seconds, *arguments):
    """Whether `perfmon report` kept within the limits. On a terminal, its progress bar shows."""
    began = time.monotonic()
    argv = [sys.executable, "-m", "perfmon", "report", *map(str, arguments), "-o", os.devnull]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, argv, os.environ), 0)
    real, peak = time.monotonic() - began, usage.ru_maxrss * 1024
    cpu = usage.ru_utime + usage.ru_stime
    print(
        f"{label}: {real:.1f} s (limit {most_seconds}), {cpu:.1f} s of CPU, {peak / 1e6:.0f} MB", flush=True
    )
    return status == 0 and real <= most_seconds and peak <= MOST_BYTES


def written(path, hours, starved):
    # In another process, since a child's peak memory starts at its parent's.
    writer = multiprocessing.Process(target=write_long_recording, args=(path, hours, starved))
    writer.start()
    writer.join()
    return path


def main(hours):
    with tempfile.TemporaryDirectory() as folder:
        healthy = written(Path(folder, "healthy.perf"), hours, never)
        stalled = written(Path(folder, "stalled.perf"), hours, always)
        passed = [
            measure(f"{hours:g} h healthy, as text", 10, healthy),
            measure(f"{hours:g} h healthy, as HTML", 10, healthy, "--format", "html"),
            measure(f"{hours:g} h healthy, as CSV", 10, healthy, "--format", "csv"),
            measure(f"{hours:g} h with every trainer stalled, as text", 30, stalled),
            measure("10,000 ranks of IPM", 10, write_log(Path(folder, "ipm.xml"), [1.0] * 10_000)),
        ]
    sys.exit(None if all(passed) else f"failed, too slow, or over {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 24)
