"""How often, and how soon, the real command names a planted fault in a real PyTorch loop.

python -m tests.benchmarks.diagnosis [--runs 3] [--keep DIR] [SCENARIO...]

A run is right if the top finding is the planted cause within 8 s of starting perfmon (for periodic
faults: at the first tick after the second dip), and stays so. A healthy run must have no finding at all.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import statistics
import sys
import time
from collections import Counter
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from perfmon.recording.reader import Recording
from tests.rigs.published import publish
from tests.rigs.scenarios import SCENARIOS
from tests.rigs.workloads import PERFMON, bench_for, can_set_quota

DEADLINE_SECONDS = 8.0


def top_causes(lines):
    """The time and the top finding of each snapshot."""
    for line in lines:
        snapshot = json.loads(line)
        findings = snapshot["nodes"][0]["findings"]
        yield (
            datetime.fromisoformat(snapshot["time"].replace("Z", "+00:00")).timestamp(),
            findings[0] if findings else None,
        )


def observe(name, keep):
    scenario = SCENARIOS[name]
    with contextlib.ExitStack() as stack:
        bench = bench_for(stack, name)
        trainer = bench.train(name, "--seconds", 600)
        time.sleep(0 if scenario.compile_seconds else random.uniform(1, 3))
        attached = time.time()
        recording = bench.folder / "run.jsonl.gz"
        monitor = bench.start(
            [*PERFMON, "--json", "--record", recording, "--duration", str(scenario.seconds)]
        )
        tops = list(top_causes(monitor.stdout))
        assert monitor.wait() == 0 and len(tops) >= scenario.seconds - 1, "perfmon itself failed"
        dips = []
        if scenario.periodic:
            os.killpg(trainer.pid, signal.SIGKILL)
            dips = [float(line.split()[1]) for line in trainer.stdout if line.startswith("dip")]
        if keep:
            publish(Recording(recording).samples(), keep)
    dips = [dip - attached for dip in dips if dip > attached]
    deadline = dips[1] + 1.0 if len(dips) > 1 else DEADLINE_SECONDS
    return [(moment - attached, finding) for moment, finding in tops], deadline


def score(expected, tops, deadline):
    """What was said, since when it has held, and whether that is right and in time."""
    causes = [(moment, finding and finding["cause"]) for moment, finding in tops]
    if expected is None:
        said = next((cause for _, cause in causes if cause), None)
        return said, None, said is None
    said, since = causes[-1][1], causes[0][0]
    for (_, before), (moment, after) in pairwise(causes):
        since = moment if after != before else since
    return said, since, said == expected and since <= deadline


def step_rate(name, *arguments):
    with contextlib.ExitStack() as stack:
        seconds = max(12, 15 * SCENARIOS[name].step)
        return json.loads(bench_for(stack, name).train(name, "--seconds", seconds, *arguments).stdout.read())


def check_advice(advice):
    print(f"\n{'advice':24} workers  predicted  measured  error  busy after")
    for name, finding in advice.items():
        before, after = step_rate(name), step_rate(name, "--workers", finding["suggested_workers"])
        gain = after["steps_per_second"] / before["steps_per_second"]
        print(
            f"{name:24} {finding['suggested_workers']:7} {finding['expected_gain']:10.2f} {gain:9.2f}"
            f" {finding['expected_gain'] / gain - 1:+6.0%} {after['gpu_busy']:11.0%}",
            flush=True,
        )


def print_confusion(table):
    causes = sorted({cause or "none" for pair in table for cause in pair})
    print(f"\n{'planted, and said:':22}" + "".join(f"{number:4}" for number in range(1, len(causes) + 1)))
    counts = Counter({(planted or "none", said or "none"): count for (planted, said), count in table.items()})
    for number, planted in enumerate(causes, 1):
        print(f"{number:2} {planted:19}" + "".join(f"{counts[planted, said] or '.':>4}" for said in causes))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, such as fixtures/runs")
    parser.add_argument("--no-advice", action="store_true", help="skip the reruns with the advised workers")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the workloads are ended too
    names = [name for name in args.scenarios if can_set_quota() or not SCENARIOS[name].quota]
    table, results, advice, delays = Counter(), {True: [], False: []}, {}, []
    for run in range(args.runs):
        for name in names:
            scenario = SCENARIOS[name]
            tops, deadline = observe(name, args.keep and args.keep / f"{name}{'+' * run}.jsonl.gz")
            said, since, right = score(scenario.cause, tops, deadline)
            table[scenario.cause, said] += 1
            results[scenario.cause is None].append(right)
            if right and since is not None and not scenario.periodic:
                delays.append(since)
            if said == scenario.cause == "too-few-workers":
                advice.setdefault(name, tops[-1][1])
            when = "" if since is None else f"{since:5.1f} s"
            print(f"{name:24} {said or 'none':20} {when:8} {'' if right else 'MISSED'}", flush=True)
    print_confusion(table)
    faults, healthy = results[False], results[True]
    print(
        f"\nfaults: {sum(faults)} of {len(faults)} right in time\n"
        f"healthy: {sum(healthy)} of {len(healthy)} with no finding"
    )
    if delays:
        print(f"to a steady verdict: median {statistics.median(delays):.1f} s, longest {max(delays):.1f} s")
    if not args.no_advice:
        check_advice(advice)
    sys.exit(sum(faults) < 0.95 * len(faults) or not all(healthy))


if __name__ == "__main__":
    main()
