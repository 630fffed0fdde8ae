"""The collector on fixture cgroup trees that list real processes. tests/cli runs it under real Slurm."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

from perfmon.collectors.base import Absent, LatestReadings, Settings
from perfmon.collectors.jobs import collector as job_collector
from perfmon.collectors.slurm.batch_system import SLURM
from perfmon.collectors.slurm.collector import SlurmCollector
from perfmon.collectors.slurm.members import Members
from perfmon.units import GIB
from tests.rigs.waiting import wait_for

ANSWER = (
    "JobId=$4 JobName=train UserId=ada(5) GroupId=lab(9) JobState=RUNNING RunTime=00:10:00 "
    "TimeLimit=01:00:00 NodeList=gpu[1-2] NumTasks=4 CPUs/Task=4 Nodes=gpu[1-2] CPU_IDs=0 Mem=131072 GRES="
)
BURN = "import time\nwhile time.process_time() < 0.3: pass"


@pytest.fixture
def start():
    started = []

    def start(*argv, **options):
        started.append(subprocess.Popen(argv or ["cat"], stdin=subprocess.PIPE, **options))
        return started[-1]

    yield start
    for process in started:
        process.stdin.close()
        process.wait()


@pytest.fixture
def scontrol(tmp_path, monkeypatch):
    """Sets what a stand-in for scontrol does. Its calls are logged in the file that is returned."""
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def define(script=f'echo "{ANSWER}"'):
        (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$*" >>{tmp_path}/calls\n{script}\n')
        (tmp_path / "scontrol").chmod(0o755)
        return tmp_path / "calls"

    define()
    monkeypatch.setattr(job_collector, "FIRST_ANSWER_SECONDS", 30)
    return define


@pytest.fixture
def tree(tmp_path, fixtures, start, scontrol):
    def build(layout, rename=("", "")):
        pids = {name: start().pid for name in ("script", "trainer", "stranger")}
        pids["stepd"] = start("slurmstepd: [3385.batch]", executable=shutil.which("cat")).pid
        text = (fixtures / f"slurm/cgroup-{layout}.txt").read_text().format(uid=os.getuid(), **pids)
        for entry in text.replace(*rename).split("== ")[1:]:
            name, _, content = entry.partition("\n")
            (tmp_path / "cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "cgroup" / name).write_text(content)
        return tmp_path / "cgroup", pids

    return build


def test_the_users_running_jobs_are_listed(scontrol, tmp_path):
    (tmp_path / "squeue").write_text(
        f'#!/bin/sh\necho "$*" | grep -q user={os.getuid()} && printf "7\\n12\\n"'
    )
    (tmp_path / "squeue").chmod(0o755)
    assert asyncio.run(SLURM.running_jobs()) == ["7", "12"]


def jobs_in(mount, **settings):
    (reading,) = asyncio.run(SlurmCollector(Settings(**settings), LatestReadings(), str(mount)).read())
    return reading.jobs


@pytest.mark.parametrize(
    ("layout", "rename"),
    [
        ("v1", ("", "")),
        ("v1", ("/slurm/", f"/slurm_{socket.gethostname()}/")),
        ("v2", ("", "")),
        ("v2", ("/slurmstepd", f"/{socket.gethostname()}_slurmstepd")),
        ("sluid", ("", "")),
    ],
)
def test_every_layout_gives_the_same_job(tree, layout, rename):
    mount, pids = tree(layout, rename)
    (job,) = jobs_in(mount)
    assert (job.id, job.name, job.nodes, job.tasks, job.cores_per_task) == ("3385", "train", 2, 4, 4)
    assert 600 <= job.elapsed_seconds < 660
    assert (job.limit_seconds, job.cores, job.cpu_seconds) == (3600, "8-11,72-75", 5400.5)
    assert (job.memory_used_bytes, job.memory_cache_bytes, job.memory_limit_bytes) == (1e10, 3e10, 64 * GIB)
    assert (set(job.pids), job.gpu_count, job.gpus) == ({pids["script"], pids["trainer"]}, 0, ())


def test_another_users_job_only_on_request(tree):
    mount, _ = tree("v1")
    assert [job.id for job in jobs_in(mount, job="3390")] == ["3390", "3385"]
    assert [job.id for job in jobs_in(mount, user="59999")] == ["3390"]
    assert jobs_in(tree("v2")[0], user="59998") == ()


def test_the_job_that_perfmon_is_inside_comes_first_and_perfmon_is_left_out(tree):
    mount, pids = tree("v1", ("uid_59999", f"uid_{os.getuid()}"))
    assert [job.id for job in jobs_in(mount)] == ["3390", "3385"]
    (step := mount / f"freezer/slurm/uid_{os.getuid()}/job_3385/step_7").mkdir()
    (step / "cgroup.procs").write_text(f"{os.getpid()}\n{os.getppid()}\n")
    job, _ = jobs_in(mount)
    assert (job.id, set(job.pids)) == ("3385", {pids["script"], pids["trainer"]})
    assert job.cpu_seconds == pytest.approx(5400.5 - sum(os.times()[:2]), abs=0.1)


def test_readings_come_on_change_and_the_controller_is_asked_once(tree, start, scontrol, monkeypatch):
    mount, _ = tree("v2")
    calls, worker = scontrol(), start()
    monkeypatch.setattr(job_collector, "EVERY_SECONDS", 3600)

    async def rounds():
        collector = SlurmCollector(Settings(), LatestReadings(), str(mount))
        assert await collector.read()
        assert await collector.read() == []
        next(mount.glob("*/*/job_3385/step_0/user/task_special/cgroup.procs")).write_text(f"{worker.pid}\n")
        assert worker.pid in (await collector.read())[0].jobs[0].pids
        shutil.rmtree(next(mount.glob("*/*/job_3385")))
        assert (await collector.read())[0].jobs == ()

    asyncio.run(rounds())
    assert calls.read_text() == "-d show job 3385\n"


@pytest.mark.parametrize("script", ["exec sleep 60", "echo 'Unable to contact slurm controller' >&2; exit 1"])
def test_a_sick_controller_leaves_what_the_cgroup_knows(tree, scontrol, monkeypatch, script):
    monkeypatch.setattr(job_collector, "FIRST_ANSWER_SECONDS", 0.2)
    scontrol(script)
    (job,) = jobs_in(tree("v2")[0])
    assert (job.id, job.name, job.cores, job.gpu_count, job.gpus) == ("3385", None, "8-11,72-75", None, None)


def test_without_cgroups_the_environment_tells(tmp_path, start, scontrol):
    with pytest.raises(Absent):
        jobs_in(tmp_path)
    start(env={"SLURM_JOB_ID": "11"})  # as in salloc's shell on a login node
    start(env={"SLURM_JOB_ID": "12", "SLURMD_NODENAME": "elsewhere"})
    task = start(env={"SLURM_JOB_ID": "13", "SLURMD_NODENAME": socket.gethostname()})
    assert [(job.id, job.pids, job.memory_used_bytes) for job in jobs_in(tmp_path)] == [
        ("13", (task.pid,), None)
    ]
    scontrol("echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1")
    assert jobs_in(tmp_path) == ()  # it is a stray of a job that has ended


def test_work_that_shares_perfmons_step_counts_but_its_tools_do_not(start):
    work, tool = start(), start(start_new_session=True)
    members = Members()
    members.update(dict.fromkeys([os.getpid(), work.pid, tool.pid], "0"), ())
    assert members.work == (work.pid,)


def test_cpu_time_outlasts_its_processes_and_is_counted_once(start):
    program = f"import os, sys\nif not os.fork():\n exec({BURN!r}); print(flush=True); input(); sys.exit()\n"
    task = start(sys.executable, "-c", program + "os.wait(); print(flush=True); sys.stdin.read()", stdout=-1)
    members = Members()

    def seconds(*pids):
        members.update(dict.fromkeys(pids, "0"), ())
        return members.work_seconds()

    task.stdout.readline()
    both = seconds(task.pid, wait_for(psutil.Process(task.pid).children)[0].pid)
    assert both >= 0.28
    os.write(task.stdin.fileno(), b"\n")
    task.stdout.readline()
    assert both <= seconds(task.pid) == seconds() < both + 0.25
