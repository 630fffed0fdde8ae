import asyncio
import contextlib
import os
import re

import pytest
from msgspec.structs import replace

from perfmon.collectors.base import Absent, Failed, LatestReadings, Settings
from perfmon.collectors.batch_systems import system_of
from perfmon.collectors.jobs import collector as job_collector
from perfmon.collectors.pbs.batch_system import PBS, WORDS
from perfmon.collectors.pbs.collector import PbsCollector
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.samples.job import Job, Jobs, Scheduler
from perfmon.samples.processes import Processes
from perfmon.units import GIB, MIB, parse_ranges
from tests.rigs.amd_sysfs import write
from tests.rigs.commands import started
from tests.rigs.pbs import JOB, Server


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = Server(tmp_path / "bin")
    monkeypatch.setenv("PATH", server.environment["PATH"])
    monkeypatch.setattr(job_collector, "FIRST_ANSWER_SECONDS", 30)
    return server


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda **variables: stack.enter_context(started(["sleep", 60], variables)).pid


def read(mount, times=1):
    async def readings():
        collector = PbsCollector(Settings(), LatestReadings(), str(mount))
        try:
            return [reading for _ in range(times) for reading in await collector.read()]
        finally:
            collector.close()

    return asyncio.run(readings())[-1].jobs


def test_a_login_with_no_variables_finds_the_job_and_asks_once(server, start, tmp_path, monkeypatch):
    monkeypatch.setattr(job_collector, "EVERY_SECONDS", 0)
    server.describe(cores=4096, ranks=4)
    pid = start(PBS_JOBID=JOB)
    start()
    (job,) = read(tmp_path, times=3)
    assert (job.id, job.name, job.pids, job.scheduler.name) == (JOB, "train", (pid,), "PBS")
    assert (job.nodes, job.tasks, job.cores_per_task, job.core_count) == (2, 8, 1024, 4096)
    assert (job.memory_limit_bytes, job.gpu_count, job.limit_seconds) == (4 * GIB, 1, 3600)
    assert 600 <= job.elapsed_seconds < 660  # from the start time, and not the server's older count
    assert server.calls() == [f"-f -F json {JOB}"]


def test_json_beyond_repair_is_asked_for_again_as_text(server, start, tmp_path):
    (server.folder / "qstat.json").write_text('{"Jobs":{"1":{"a":005}}}')
    start(PBS_JOBID=JOB)
    assert read(tmp_path)[0].name == "train"
    assert server.calls() == [f"-f -F json {JOB}", f"-f {JOB}"]


V1 = {
    "cpuset/TREE/cgroup.procs": "PID",
    "cpuset/TREE/cpuset.cpus": "4-7",
    "cpuacct/TREE/cpuacct.usage": 90 * 10**9,
    "memory/TREE/memory.stat": f"total_rss {GIB}",
    "memory/TREE/memory.limit_in_bytes": 2 * GIB,
}
V2 = {
    "TREE/cgroup.procs": "PID",
    "TREE/cpuset.cpus": "4-7",
    "TREE/cpu.stat": "usage_usec 90000000",
    "TREE/memory.stat": f"anon {GIB}",
    "TREE/memory.max": 2 * GIB,
}


def make_cgroup(mount, files, folder, pid):
    tree = f"pbs_jobs.service/{folder}"
    write(
        mount,
        {name.replace("TREE", tree): str(text).replace("PID", str(pid)) for name, text in files.items()},
    )


@pytest.mark.parametrize(("files", "folder"), [(V1, f"jobid/{JOB}"), (V2, "jobs/48211")], ids=["v1", "v2"])
def test_the_hooks_cgroup_gives_cores_time_and_memory(server, start, tmp_path, files, folder):
    make_cgroup(tmp_path, files, folder, start(PBS_JOBID=JOB))
    (job,) = read(tmp_path)
    assert (job.id, job.cores, job.cpu_seconds) == (JOB, "4-7", 90)
    assert (job.memory_used_bytes, job.memory_limit_bytes) == (GIB, 2 * GIB)


def test_a_cgroup_that_misses_a_rank_is_not_believed(server, start, tmp_path):
    script, rank = start(PBS_JOBID=JOB), start(PBS_JOBID=JOB)
    make_cgroup(tmp_path, V1, f"jobid/{JOB}", script)
    (job,) = read(tmp_path)
    assert (set(job.pids), job.memory_used_bytes) == ({script, rank}, None)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_cores_are_named_only_for_a_job_that_is_bound_to_them(server, start, tmp_path):
    pid, core = start(PBS_JOBID=JOB), min(os.sched_getaffinity(0))
    (unbound,) = read(tmp_path)
    os.sched_setaffinity(pid, {core})
    assert (unbound.cores, unbound.core_count, read(tmp_path)[0].cores) == (None, 1, str(core))
    server.describe(cores=os.cpu_count())
    assert len(parse_ranges(read(tmp_path)[0].cores)) == os.cpu_count()


def test_what_a_finished_job_left_behind_is_no_job(server, start, tmp_path):
    server.refuse(f"{JOB} Job has finished, use -x or -H to obtain historical job information")
    start(PBS_JOBID=JOB)
    assert read(tmp_path) == ()


def test_a_server_that_is_down_leaves_what_the_node_knows(server, start, tmp_path, monkeypatch):
    monkeypatch.setattr(job_collector, "FIRST_ANSWER_SECONDS", 0.2)
    server.refuse("cannot connect to server pbs01 (errno=15010)")
    pid = start(PBS_JOBID=JOB)
    assert [(job.id, job.name, job.pids) for job in read(tmp_path)] == [(JOB, None, (pid,))]


def test_inside_a_job_its_node_file_stands_in_for_the_server(server, tmp_path, monkeypatch):
    server.refuse("cannot connect to server pbs01 (errno=15010)")
    (tmp_path / "nodes").write_text("gpu07\ngpu07\ngpu02\ngpu07\n")
    monkeypatch.setenv("PBS_JOBID", JOB)
    monkeypatch.setenv("PBS_NODEFILE", str(tmp_path / "nodes"))
    placement = asyncio.run(PBS.locate("48211"))
    assert (placement.id, placement.hosts, placement.obstacle) == (JOB, ("gpu07", "gpu02"), None)
    with pytest.raises(Failed, match="cannot connect"):
        asyncio.run(PBS.locate("4821"))


def test_slurms_copy_of_the_variable_and_an_option_in_it_are_no_jobs(server, start, tmp_path):
    start(PBS_JOBID="7", SLURM_JOB_ID="7")
    start(PBS_JOBID="-x")
    with pytest.raises(Absent):
        read(tmp_path)
    assert server.calls() == []


def test_an_id_with_a_server_is_pbss_and_its_jobs_are_listed(server):
    assert system_of(JOB) is system_of("7[2]") is PBS
    assert asyncio.run(PBS.running_jobs()) == [JOB]


def test_a_request_is_in_each_schedulers_words():
    assert WORDS.ask_for_run(8, 60 * GIB, 4, 4, 2) == "-l select=2:ncpus=32:mpiprocs=4:mem=60gb:ngpus=4"
    assert Scheduler().ask_for_run(8, 300 * MIB, None, 4, 2) == "--cpus-per-task=8 --mem=300M"


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (1, r"Ask for ncpus=(\d) for each task in -l select, and mpiexec --depth=\1 --cpu-bind depth;"),
        (16, "The job has more cores than the ranks are bound to: launch with mpiexec --depth=16 "),
    ],
)
def test_a_real_loader_on_one_core_gets_advice_in_pbss_words(fixtures, given, advice):
    monitor = Monitor()
    for sample in Recording(fixtures / "runs/one-core.jsonl.gz").samples():
        monitor.add(sample)
        if isinstance(sample.reading, Processes):
            pids = tuple(process.pid for process in sample.reading.processes)
            job = Job(JOB, pids=pids, core_count=given, scheduler=WORDS)
            monitor.add(replace(sample, source="pbs", reading=Jobs((job,))))
    assert re.match(advice, monitor.snapshot().nodes[0].findings[0].advice)
