"""What `perfmon export` costs beside the recorder, and whether its memory stays flat as jobs come and go.

python -m tests.benchmarks.export [--seconds 60] [--hours 24]

Both run at once on the standard node, and the exporter is scraped every 15 s. The day is simulated: eight
jobs at a time, of ten minutes each, in each of which the trainer stalls again and again.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import psutil
from prometheus_client import CollectorRegistry, generate_latest

from perfmon.unattended.metrics import NodeMetrics
from tests.benchmarks.cost import PERFMON, WARM_SECONDS, cpu_seconds
from tests.rigs.commands import started
from tests.rigs.shared_node import shared_rounds
from tests.rigs.simgpu import make_node
from tests.rigs.workloads import RIGS

SCRAPE_SECONDS = 15
MOST_RATIO, MOST_GROWTH_MB = 1.2, 2


def cpu_ratio(seconds):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryDirectory() as scratch:
        gpus = make_node(Path(scratch, "gpus"), 8)
        with started([sys.executable, RIGS / "busy_node.py"], gpus) as node:
            node.stdout.readline()
            with (
                started([PERFMON, "record", Path(scratch, "run.jsonl.gz")], gpus) as recorder,
                started([PERFMON, "export", "--listen", "0"], gpus, stderr=subprocess.PIPE) as exporter,
            ):
                url = exporter.stderr.readline().split()[-1]
                time.sleep(WARM_SECONDS)
                opener.open(url).read()
                both = [SimpleNamespace(process=recorder), SimpleNamespace(process=exporter)]
                before, scrapes = list(map(cpu_seconds, both)), max(1, seconds // SCRAPE_SECONDS)
                for _ in range(scrapes):
                    opener.open(url).read()
                    time.sleep(SCRAPE_SECONDS)
                used = [cpu_seconds(each) - then for each, then in zip(both, before, strict=True)]
                recording, exporting = (each / (scrapes * SCRAPE_SECONDS) for each in used)
                memory = psutil.Process(exporter.pid).memory_info().rss / 1e6
    print(f"record {recording:.2%} of a core; export {exporting:.2%}, in {memory:.0f} MB", flush=True)
    return exporting / recording


def growth_mb(hours):
    metrics, registry = NodeMetrics(), CollectorRegistry()
    registry.register(metrics)
    sizes, most_series = [], 0
    rounds = shared_rounds(
        round(3600 * hours),
        lambda second, trainer: (second + 70 * trainer) % 200 < 20,
        job_seconds=600,
        gpus=8,
    )
    for second, samples in enumerate(rounds, 1):
        for sample in samples:
            metrics.add(sample)
        if second % SCRAPE_SECONDS == 0:
            most_series = max(most_series, generate_latest(registry).count(b"\nperfmon_"))
        if second % 3600 == 0:
            sizes.append(psutil.Process().memory_info().rss / 1e6)
    print(
        f"{sizes[0]:.1f} MB after an hour, {sizes[-1]:.1f} after {len(sizes)}; at most {most_series} series"
    )
    return sizes[-1] - sizes[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=60, help="0 leaves this part out")
    parser.add_argument("--hours", type=int, default=24, help="and so does 0 here")
    arguments = parser.parse_args()
    costs_more = bool(arguments.seconds) and cpu_ratio(arguments.seconds) > MOST_RATIO
    grows = bool(arguments.hours) and growth_mb(arguments.hours) > MOST_GROWTH_MB
    sys.exit(costs_more or grows)


if __name__ == "__main__":
    main()
