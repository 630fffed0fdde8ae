"""The diagnosis on jobs as other people write them: Trainer, Lightning, torchrun, tf.data, pools, servers.

python -m tests.benchmarks.jobs [--python PATH] [--keep DIR] [JOB...]

The frameworks are large, so they are installed for this alone, and the tests replay its recordings:

    python3 -m venv frameworks
    frameworks/bin/pip install torch transformers accelerate lightning tensorboard tensorflow-cpu
    python -m tests.benchmarks.jobs --python frameworks/bin/python --keep fixtures/jobs
"""

import argparse
import contextlib
import signal
import socket
import sys
import time
from pathlib import Path

from perfmon.recording.reader import Recording
from tests.benchmarks.diagnosis import score, top_causes
from tests.rigs.job_cases import JOBS
from tests.rigs.published import publish
from tests.rigs.workloads import PERFMON, Bench


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start(bench, name, python):
    """Return once it has made its first steps."""
    job = JOBS[name]
    launcher = []
    if job.ranks > 1:
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={job.ranks}"]
        launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    script = bench.rigs / "jobs" / f"{job.script}.py"
    environment = bench.environment | {"PYTHONPATH": str(bench.rigs), "HF_HUB_OFFLINE": "1"}
    with open(bench.folder / "job.log", "w") as log:
        process = bench.start([python, *launcher, script, name], env=environment, stderr=log)
    started = any(line.strip() == "training" for line in process.stdout)
    assert started, (bench.folder / "job.log").read_text()


def observe(name, python, keep):
    job = JOBS[name]
    with contextlib.ExitStack() as stack:
        bench = Bench(stack, gpus=job.ranks)
        start(bench, name, python if job.frameworks else sys.executable)
        time.sleep(job.late or 1.5)
        attached, recording = time.time(), bench.folder / "run.jsonl.gz"
        monitor = bench.start([*PERFMON, "--json", "--record", recording, "--duration", str(job.seconds)])
        tops = [(moment - attached, finding) for moment, finding in top_causes(monitor.stdout)]
        assert monitor.wait() == 0, "perfmon itself failed"
        if keep:
            publish(Recording(recording).samples(), keep / f"{name}.jsonl.gz")
    return tops


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--python", help="one that has the frameworks; without it, their jobs are left out")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, such as fixtures/jobs")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the jobs are ended too
    results = []
    for name in args.jobs:
        job = JOBS[name]
        if job.frameworks and not args.python:
            continue
        said, since, right = score(job.cause, observe(name, args.python, args.keep), job.deadline)
        results.append(right)
        when = "" if since is None else f"{since:5.1f} s"
        print(f"{name:24} {said or 'none':20} {when:8} {'' if right else 'MISSED'}", flush=True)
    print(f"\n{sum(results)} of {len(results)} right in time")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
