import asyncio
import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from perfmon.collectors.base import Absent, Failed, LatestReadings, Settings
from perfmon.collectors.perf.mpi import MpiCollector, mpi_code
from perfmon.errors import PerfmonError
from perfmon.recording.reader import Recording
from perfmon.samples.processes import MpiSamples
from tests.rigs.commands import started
from tests.rigs.reporting import data
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import PERFMON

MAPS = """\
1000-2000 r-xp 0 08:01 1 /home/sim/solver
2000-3000 r--p 0 08:01 2 /usr/lib/{0}
3000-4000 r-xp 0 08:01 2 /usr/lib/{0}
4000-5000 r-xp 0 08:01 3 /usr/lib/ucx/libuct_ib.so.0
5000-6000 r-xp 0 08:01 4 /opt/mpi/libmpi.so.d/libm.so.6
"""


@pytest.mark.parametrize("library", ["libmpi.so.40", "libmpich.so.12", "libmpi_gnu_91.so.12"])
def test_mpi_and_its_transports_count(library):
    assert mpi_code(MAPS.format(library)) == [range(0x3000, 0x4000), range(0x4000, 0x5000)]


@pytest.mark.parametrize("library", ["libmpfr.so.6", "libmpir.so.23"])
def test_a_transport_alone_makes_no_rank(library):
    assert mpi_code(MAPS.format(library)) == []


def test_it_is_off_until_asked_and_says_when_perf_is_missing(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    collector = MpiCollector(Settings(), LatestReadings())
    assert asyncio.run(collector.read()) == []
    collector.settings.mpi = True
    with pytest.raises(Absent, match="no perf"):
        asyncio.run(collector.read())


def test_a_refusal_is_explained(tmp_path, monkeypatch):
    (tool := tmp_path / "perf").write_text(
        "#!/bin/sh\necho 'perf_event_paranoid setting is 4:' >&2\nexit 255\n"
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    collector = MpiCollector(Settings(mpi=True), LatestReadings())
    monkeypatch.setattr(collector, "_find_ranks", lambda: {os.getpid(): [range(1)]})
    with pytest.raises(Failed, match=r"no permission.*now 4"):
        asyncio.run(collector.read())


@pytest.fixture(scope="module")
def imbalance(tmp_path_factory):
    if not all(map(shutil.which, ("mpicc", "mpirun", "perf"))):
        pytest.skip("needs Open MPI and perf")
    if subprocess.run(["perf", "stat", "-e", "cpu-clock:u", "true"], capture_output=True).returncode:
        pytest.skip("perf has no permission")
    program = tmp_path_factory.mktemp("mpi") / "imbalance"
    subprocess.run(
        ["mpicc", "-O1", "-o", program, Path(__file__).parents[1] / "rigs" / "imbalance.c"], check=True
    )
    return program


def two_ranks(imbalance, factor):
    """Both spin on one core, so that whatever else runs on this machine slows them alike."""
    launch = f"taskset -c {max(os.sched_getaffinity(0))} mpirun --allow-run-as-root -np 2 --oversubscribe"
    spinning = "--bind-to none --mca btl self,vader --mca mpi_yield_when_idle 0"
    return [*launch.split(), *spinning.split(), str(imbalance), str(factor), "100000"]


@pytest.mark.parametrize(("factor", "slow"), [(8, [1]), (1, [])])
def test_real_open_mpi(imbalance, tmp_path, factor, slow):
    command = [*PERFMON, "run", "--mpi", "-o", "run", *two_ranks(imbalance, factor)]

    def sampled_enough():
        with contextlib.suppress(PerfmonError):
            readings = (sample.reading for sample in Recording(tmp_path / "run").samples())
            return (
                sum(rank.samples for each in readings if isinstance(each, MpiSamples) for rank in each.ranks)
                > 150
            )

    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}) as job:
        try:
            wait_for(sampled_enough, 300)
        finally:
            job.terminate()
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    report = data("report", tmp_path / "run")
    assert report["slow_ranks"] == slow
    assert [finding["cause"] for finding in report["findings"]] == ["straggler"] * len(slow)
    assert bool(report["waited_seconds"]) == bool(slow)


def test_a_running_mpirun_is_found_with_no_flags_but_mpi(imbalance):
    with (
        started(two_ranks(imbalance, 8)),
        started([*PERFMON, "--json", "--mpi", "--duration", 60]) as live,
    ):
        node = next(node for line in live.stdout if (node := json.loads(line)["nodes"][0])["findings"])
    ranks = {process["rank"]: process for process in node["processes"] if process["role"] == "rank"}
    assert [(finding["cause"], finding["pids"]) for finding in node["findings"]] == [
        ("straggler", [ranks[1]["pid"]])
    ]
    assert ranks[0]["mpi_percent"] > ranks[1]["mpi_percent"]
