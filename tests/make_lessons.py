"""Records the demo's lessons from the real PyTorch job in rigs/course, on simulated devices.

python -m tests.make_lessons [NAME...]

It needs a quiet machine. The captions are written against the timings here, and tests/lessons checks that
what each of them points at is on the screen.
"""

import contextlib
import http.server
import json
import os
import shutil
import sys
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from perfmon.recording.reader import Recording
from tests.rigs.course.plan import FAULT_MARK, Plan
from tests.rigs.published import publish
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import PERFMON, Bench

FOLDER = Path(__file__).parents[1] / "perfmon" / "lessons"
REPLY_SECONDS = 0.5
LIGHT = 0.004  # CPU seconds for a batch


@dataclass(frozen=True)
class Lesson:
    plan: Plan
    seconds: int = 25
    fault_at: float = 7.0
    gpus: int = 1
    script: str = "train.py"  # the name under which it runs
    others: dict[str, Plan] = field(default_factory=dict)  # more jobs, by their scripts' names


LESSONS = {
    "01-healthy": Lesson(Plan(batch_seconds=LIGHT), seconds=28),
    "02-too-few-workers": Lesson(Plan(workers=1, slow_batch_seconds=0.22), seconds=27),
    "03-too-few-cores": Lesson(Plan(workers=6, one_core=True, slow_batch_seconds=0.22)),
    "04-slow-storage": Lesson(Plan(source="disk", batch_seconds=LIGHT)),
    "05-checkpoint": Lesson(Plan(save_every=45), seconds=31, fault_at=5),
    "06-straggler": Lesson(
        Plan(ranks=8, faulty_rank=5, workers=1, step_seconds=0.3, slow_batch_seconds=0.8), gpus=8, seconds=27
    ),
    "07-rdu-loader": Lesson(
        Plan(first_tile=0, workers=1, step_seconds=0.5, slow_batch_seconds=1.25), gpus=0, seconds=27
    ),
    "08-rdu-small-model": Lesson(
        Plan(first_tile=0, step_seconds=0.6),
        script="gpt.py",
        others={
            "lenet.py": Plan(first_tile=8, step_seconds=0.08, batch_seconds=LIGHT, tile_loads=(0.55, 0.1))
        },
        gpus=0,
    ),
    "09-workers-blocked": Lesson(Plan(source="server", batch_seconds=LIGHT), seconds=27),
    "10-slow-loop": Lesson(Plan(metrics_seconds=0.15)),
    "11-no-workers": Lesson(Plan(workers=0, batch_seconds=0.002, slow_batch_seconds=0.15), seconds=27),
    "12-worker-restart": Lesson(Plan(epoch_steps=50, index_seconds=1.5), seconds=30),
    "13-hang": Lesson(
        Plan(ranks=4, faulty_rank=2, workers=1, step_seconds=0.2, batch_seconds=LIGHT, hangs=True),
        gpus=4,
        seconds=35,
    ),
    "14-loader-threads": Lesson(Plan(threads=4, slow_batch_seconds=0.22)),
    "15-evaluation": Lesson(Plan(evaluate_every=45), seconds=31, fault_at=5),
    "16-unused-gpu": Lesson(Plan(spare_gpu=True, batch_seconds=LIGHT), gpus=2, seconds=22),
    "17-throttled": Lesson(Plan(overheats=True, batch_seconds=LIGHT), seconds=22),
    "18-memory-growth": Lesson(Plan(leaks=True, batch_seconds=LIGHT), seconds=31, fault_at=5),
}


class SlowServer(http.server.BaseHTTPRequestHandler):
    """It is slow to give a batch, and never answers anything else."""

    def do_GET(self):
        time.sleep(REPLY_SECONDS if self.path == "/batch" else 3600)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def start_server(stack):
    server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), SlowServer))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def start_job(bench, plan, script, log):
    shutil.copy(bench.rigs / "course" / "train.py", bench.folder / script)
    command = [sys.executable, "launch.py" if plan.ranks > 1 else script]
    environment = bench.environment | {"LESSON_PLAN": json.dumps(asdict(plan))}
    with open(log, "a") as output:
        return bench.start(command, env=environment, stderr=output)


def record(name, lesson):
    with contextlib.ExitStack() as stack:
        server = start_server(stack)
        bench = Bench(stack, lesson.gpus, tiles=not lesson.gpus)
        bench.environment |= {"PYTHONPATH": str(bench.rigs), "LESSON_SERVER": server}
        for script in (bench.rigs / "course").glob("*.py"):
            shutil.copy(script, bench.folder)
        plans = {lesson.script: lesson.plan, **lesson.others}
        logs = [bench.folder / f"job-{number}.log" for number in range(len(plans))]
        jobs = [start_job(bench, plans[script], script, log) for script, log in zip(plans, logs, strict=True)]
        for job, log in zip(jobs, logs, strict=True):
            assert job.stdout.readline().startswith("training"), log.read_text()
        raw = bench.folder / "raw.jsonl.gz"
        recorder = bench.start([*PERFMON, "record", raw, "--duration", str(lesson.seconds)])
        if lesson.plan.one_core:  # as when perfmon is started inside the job
            os.sched_setaffinity(recorder.pid, os.sched_getaffinity(jobs[0].pid))
        wait_for(raw.exists)
        time.sleep(lesson.fault_at)
        (bench.folder / FAULT_MARK).touch()
        assert recorder.wait() == 0
        publish(Recording(raw).samples(), FOLDER / f"{name}.jsonl.gz")


if __name__ == "__main__":
    for name, lesson in LESSONS.items():
        if len(sys.argv) == 1 or name.partition("-")[2] in sys.argv[1:]:
            record(name, lesson)
            print(name, flush=True)
