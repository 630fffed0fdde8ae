"""How well perfmon sees inside a step, and what that costs.

python -m tests.benchmarks.stacks where [--python PATH] [--keep DIR] [CASE...]
python -m tests.benchmarks.stacks speed [--seconds 60]
python -m tests.benchmarks.stacks cost [--seconds 300] [--nvitop PATH] [--healthy]

`where` needs the Python with frameworks that tests.benchmarks.jobs describes, or leaves their cases out.
"""

import argparse
import asyncio
import contextlib
import json
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from perfmon.collectors.stacks import py_spy
from perfmon.collectors.stacks.collector import HERTZ
from perfmon.recording.reader import Recording
from tests.benchmarks import cost
from tests.rigs import simgpu
from tests.rigs.published import publish
from tests.rigs.workloads import PERFMON, Bench

PLAIN = ("worker", "worker-sleeps", "no-workers", "loop", "pauses")
WITH_FRAMEWORKS = ("pool", "trainer-no-workers", "trainer-metrics", "lightning-worker", "lightning-loop")
OF_THE_WORK = ("pauses", "trainer-metrics", "pool")  # the other shares are of all the time
WHERE_SECONDS, SHARE_POINTS = 15, 15
RATE_SECONDS, RATE_PERCENT = 20, 5

# Pure Python that never waits, so whatever watching takes from it shows.
COUNTER = """
import os, signal, time
def work(): return sum(i * i for i in range(200))
count = 0
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"%d %f\\n" % (count, time.monotonic())))
os.write(1, b"ready\\n")
while True:
    work()
    count += 1
"""


def start(bench, case, python):
    log = bench.folder / "job.log"
    environment = bench.environment | {"PYTHONPATH": str(bench.rigs), "HF_HUB_OFFLINE": "1"}
    with open(log, "w") as file:
        job = bench.start(
            [python, bench.rigs / "jobs/planted.py", case], env=environment, stdout=file, stderr=file
        )
    while "training\n" not in log.read_text():
        assert job.poll() is None, log.read_text()
        time.sleep(0.2)
    return job


def read_truth(bench, case, began, ended):
    """The planted function's true share in percent, and the true steps per second."""
    rows = [line.split() for line in (bench.folder / "truth").read_text().splitlines()]
    spans = [(what, float(start), float(end)) for what, start, end in rows if began <= float(end) <= ended]
    seconds = {name: sum(b - a for what, a, b in spans if what == name) for name in ("planted", "innocent")}
    steps = [end for what, _, end in spans if what == "step"]
    whole = sum(seconds.values()) if case in OF_THE_WORK else ended - began
    return 100 * seconds["planted"] / whole, len(steps) / (ended - began)


def observe(case, python, keep):
    with contextlib.ExitStack() as stack:
        bench = Bench(stack, gpus=1)
        job = start(bench, case, python)
        recording = bench.folder / "run.jsonl.gz"
        began = time.time()
        watching = [*PERFMON, "--json", "--pid", str(job.pid), "--record", recording, "--duration", "24"]
        first_seen = place = progress = None
        for line in bench.start(watching).stdout:
            node, ended = json.loads(line)["nodes"][0], time.time()
            progress = next((each["progress"] for each in node["processes"] if each["pid"] == job.pid), None)
            if ended - began <= WHERE_SECONDS and node["findings"] and node["findings"][0]["where"]:
                place = node["findings"][0]["where"][0]
                first_seen = first_seen or ended - began
        if keep:
            publish(Recording(recording).samples(), keep / f"{case}.jsonl.gz")
        return first_seen, place, progress, *read_truth(bench, case, ended - RATE_SECONDS, ended)


def where(args):
    found, rates = [], []
    for case in args.cases or (*PLAIN, *(WITH_FRAMEWORKS if args.python else ())):
        seen, place, progress, share, rate = observe(case, args.python or sys.executable, args.keep)
        is_right = (
            place and place["function"] == "planted" and abs(place["share_percent"] - share) <= SHARE_POINTS
        )
        found.append(bool(is_right))
        said = f"{place['function']} {place['share_percent']}% at {seen:.0f} s" if place else "nothing"
        steps = "steps unknown"
        if progress:
            rates.append(100 * (progress["steps_per_second"] / rate - 1))
            steps = f"{progress['steps_per_second']:.2f}/s, {rates[-1]:+.1f}% ({progress['source']})"
        print(f"{case:20} {said:24} true {share:.0f}% {'' if is_right else 'MISSED':7} {steps}", flush=True)
    close = sum(abs(error) <= RATE_PERCENT for error in rates)
    print(f"\nthe line: {sum(found)} of {len(found)}; steps: {close} of the {len(rates)} known within 5%")


def speed(args):
    """Watched and unwatched stretches alternate, as a machine's own speed drifts by more than 1%."""

    def count():
        job.send_signal(signal.SIGUSR1)
        return [float(word) for word in job.stdout.readline().split()]

    def rate_during(wait):
        (before, began), _, (after, ended) = count(), wait(), count()
        return (after - before) / (ended - began)

    def watch():
        assert asyncio.run(py_spy.record(job.pid, HERTZ, 0.5)).threads

    with contextlib.ExitStack() as stack:
        job = Bench(stack).start([sys.executable, "-c", COUNTER])
        job.stdout.readline()
        ratios = [
            rate_during(watch) / rate_during(lambda: time.sleep(0.5)) for _ in range(args.seconds or 60)
        ]
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    print(f"during a burst over otherwise: {statistics.mean(ratios):.4f} ± {error:.4f}, {len(ratios)} pairs")


def cpu(args):
    """From the start of each program, so that the first bursts, which are the dearest, count."""
    seconds = args.seconds or 300
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        environment = simgpu.make_node(folder, 8) | {"HOME": scratch}
        commands = {
            "nvitop": [args.nvitop or cost.install_nvitop(folder / "peer"), "--monitor", "--interval", "1"],
            "perfmon --no-stacks": [cost.PERFMON, "--no-stacks"],
            "perfmon record --no-stacks": [cost.PERFMON, "record", "--no-stacks", folder / "plain.gz"],
            "perfmon record": [cost.PERFMON, "record", folder / "stacks.gz"],
            "perfmon": [cost.PERFMON],
        }
        with cost.standard_node(environment, *([] if args.healthy else ["--stalled"])):
            figures = cost.side_by_side(commands, environment, seconds, warm_seconds=1.5)
        cost.show(f"{seconds} s", figures)
        bursts = sum(
            sample.source == "stacks" and bool(sample.reading)
            for sample in Recording(folder / "stacks.gz").samples()
        )
    print(f"\n{bursts} bursts; the dashboard over nvitop: {figures['perfmon'][0] / figures['nvitop'][0]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    measures = {"where": where, "speed": speed, "cost": cpu}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--python", help="one that has the frameworks")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, such as fixtures/stacks")
    parser.add_argument("--seconds", type=int)
    parser.add_argument("--nvitop", type=Path, help="one that is already installed")
    parser.add_argument("--healthy", action="store_true")
    args = parser.parse_intermixed_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the jobs are ended too
    measures[args.measure](args)


if __name__ == "__main__":
    main()
