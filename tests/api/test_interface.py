"""The Python interface, used as a program would use it."""

import asyncio
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from enum import Enum
from pathlib import Path

import msgspec
import psutil
import pytest

import perfmon
from perfmon.lessons.catalogue import lessons
from tests.rigs import commands
from tests.rigs.live_collectors import needs_compiler
from tests.rigs.simgpu import SimGpu, make_node

LESSON = lessons()["too-few-workers"]


def resources():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    children = {child.pid for child in psutil.Process().children(recursive=True)}
    return set(threading.enumerate()), children, set(os.listdir("/proc/self/fd")), handlers


@pytest.fixture
def leaves_nothing():
    before = resources()
    yield
    assert resources() == before


def test_the_manuals_example_runs(tmp_path, fixtures):
    manual = (fixtures.parent / "docs/python.md").read_text()
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    shutil.copy(LESSON, tmp_path / "run.jsonl.gz")
    command = [sys.executable, "-W", "always::ResourceWarning", "-c", example]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert (result.returncode, result.stderr) == (0, "")
    verdict, *watched, finding, report = result.stdout.splitlines()
    assert verdict.partition(" - ")[0] in list(perfmon.VerdictState) and watched
    assert finding.startswith("too-few-workers - ") and "num_workers" in finding
    assert report.endswith(perfmon.report(LESSON).summary)


def test_importing_the_package_loads_none_of_its_parts():
    code = "import sys, perfmon; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    ours = {name for name in loaded if name.startswith("perfmon.")}
    assert ours == {"perfmon._moved", "perfmon._redirect", "perfmon.errors"}
    assert not {"asyncio", "click", "msgspec", "psutil"} & set(loaded)


def types_within(kind):
    if kind.__class__ is type(perfmon.Snapshot) and issubclass(kind, msgspec.Struct):
        return {kind}.union(*map(types_within, typing.get_type_hints(kind).values()))
    if kind.__class__ is type(Enum):
        return {kind}
    return set().union(*map(types_within, typing.get_args(kind)))


def test_every_type_within_a_snapshot_is_public():
    public = {getattr(perfmon, name) for name in perfmon.__all__}
    within = types_within(perfmon.Snapshot)
    assert {perfmon.HolderView, perfmon.Cause} <= within and within - public == set()
    assert set(perfmon.__all__) <= set(dir(perfmon)) and not hasattr(perfmon, "Monitor")


def test_replay_and_report_give_what_the_commands_print(leaves_nothing):
    printed = commands.perfmon("replay", "--json", "--start", "10", LESSON).stdout.splitlines()
    assert [msgspec.json.encode(each).decode() for each in perfmon.replay(LESSON, start=10)] == printed
    report = perfmon.report(str(LESSON), flop=4e12)
    assert report == json.loads(commands.perfmon("report", "--format=json", "--flop=4T", LESSON).stdout)
    assert report.findings[0].cause == perfmon.Cause.TOO_FEW_WORKERS


def test_a_damaged_recording_plays_with_a_warning(tmp_path):
    (tmp_path / "cut").write_bytes(LESSON.read_bytes()[:-200])
    with pytest.warns(UserWarning, match="cut off or damaged") as caught:
        assert list(perfmon.replay(tmp_path.glob("cut")))
    assert caught[0].filename == __file__


def test_leaving_the_loop_ends_everything_even_inside_an_event_loop(leaves_nothing):
    async def notebook():
        before = resources()
        for snapshot in perfmon.watch(0.2):
            assert snapshot.nodes[0].name and resources() != before
            break
        assert resources() == before

    asyncio.run(notebook())


@needs_compiler
def test_a_program_sees_its_own_training_from_another_thread(tmp_path, monkeypatch):
    for name, value in make_node(tmp_path, 1).items():
        monkeypatch.setenv(name, value)
    gpu = SimGpu()
    gpu.set_owner(os.getpid())
    gpu.launch(600)
    before = resources()
    with ThreadPoolExecutor() as pool:
        (node,) = pool.submit(perfmon.snapshot, pid=os.getpid(), interval=0.2).result().nodes
    assert resources() == before
    assert [holder.pid for holder in node.gpus[0].processes] == [os.getpid()]
    assert (os.getpid(), "trainer") in [(process.pid, process.role) for process in node.processes]


def test_a_sampler_that_is_killed_ends_the_loop_with_an_error(leaves_nothing):
    others = set(psutil.Process().children())
    with pytest.raises(perfmon.PerfmonError, match="sampler stopped: it was killed by signal 9"):
        for _ in perfmon.watch(0.2):
            for child in set(psutil.Process().children()) - others:
                child.kill()


def test_a_program_that_never_closes_its_generator_still_exits():
    code = "import perfmon; snapshots = perfmon.watch(0.2); next(snapshots)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: perfmon.snapshot(interval="1"), "interval must be a number, not '1'"),
        (lambda: perfmon.watch(None), "interval must be a number, not None"),
        (lambda: perfmon.watch(duration="5m"), "duration must be a number"),
        (lambda: perfmon.watch(duration=10**400), "duration is too large"),
        (lambda: perfmon.watch(user=1000), "user must be a string"),
        (lambda: perfmon.watch(hosts=[1, 2]), "hosts must be a string or several"),
        (lambda: perfmon.watch(job=[4]), "job must be a job's id"),
        (lambda: perfmon.report(None), "expected the path of a file, not None"),
        (lambda: perfmon.report(["run", 3]), "expected the path of a file, not 3"),
        (lambda: perfmon.report("a\0b"), "expected the path of a file"),
        (lambda: perfmon.report("run", flop="4T"), "flop must be a number"),
        (lambda: perfmon.report("run", end=[5]), "end must be a number"),
        (lambda: perfmon.replay(io.BytesIO(b"")), "expected the path of a file"),
        (lambda: perfmon.replay("run", columns=3), "columns must be a string or several"),
        (lambda: perfmon.watch(pid=4_194_000), "there is no process 4194000"),
        (lambda: perfmon.watch(pid=[]), "pid must be a process id"),
        (lambda: perfmon.watch(interval=0), "interval must be from 0.2"),
        (lambda: perfmon.watch(duration=float("nan")), "duration must be"),
        (lambda: perfmon.snapshot(job=1, hosts="a"), "job or hosts, not both"),
        (lambda: perfmon.snapshot(pid=1, job=1), "leave out pid"),
        (lambda: perfmon.snapshot(user="no such user"), "there is no user"),
        (lambda: perfmon.snapshot(hosts=["a[1-"]), "cannot use the host list"),
        (lambda: perfmon.replay("/nonexistent"), "No such file"),
        (lambda: perfmon.replay(Path("/nonexistent").glob("*")), "no file was given"),
        (lambda: perfmon.replay(LESSON, start="9h"), "outside the recording"),
        (lambda: perfmon.report(__file__), "expected a perfmon recording"),
        (lambda: perfmon.report(LESSON, flop=-1), "must be above 0"),
    ],
)
def test_a_call_that_cannot_work_says_why(call, words):
    with pytest.raises(perfmon.PerfmonError, match=words):
        call()
