"""`perfmon run` in a real Slurm cluster."""

import pytest

from tests.rigs.reporting import data
from tests.rigs.slurm import PERFMON, slurm_cluster
from tests.rigs.waiting import wait_for

# Burns that many seconds of CPU, however busy the machine is.
BURN = "perl -e '1 while (times)[0] + (times)[1] < {}'"


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(accounting=True) as cluster:
        yield cluster


def test_cpu_efficiency_agrees_with_sacct(cluster):
    job = cluster.submit(f"{PERFMON} run -o batch.perf {BURN.format(6)}", "-c2", "--mem=900M")

    def accounted():
        row = cluster.run(
            "sacct", "-nP", "-j", f"{job}.batch", "-o", "State,TotalCPU,AllocCPUS,ElapsedRaw"
        ).stdout
        return row.startswith("COMPLETED") and row.strip().split("|")

    _, cpu, cores, elapsed = wait_for(accounted, 120)
    minutes, seconds = cpu.split(":")
    report = data("report", cluster.home / "batch.perf")
    assert (report["job"], report["cores"], report["memory_limit_bytes"]) == (job, int(cores), 900 << 20)
    # sacct counts whole seconds, and perfmon's own start too.
    assert report["cpu_efficiency"] == pytest.approx(
        (60 * int(minutes) + float(seconds)) / 2 / int(elapsed), abs=0.1
    )
    assert report["request"]["cpus_per_task"] == 1
    assert "Would fit     --cpus-per-task=1 --mem=100M" in (cluster.home / f"slurm-{job}.out").read_text()


@pytest.mark.parametrize("nodes", [1, 2])
def test_each_task_has_its_own_file_and_they_join(cluster, nodes):
    done = cluster.run(
        "srun", f"-N{nodes}", "-n2", "sh", "-c", f"exec {PERFMON} run -o on{nodes}.perf {BURN.format(1)}"
    )
    assert done.stderr.count("CPU efficiency") == 2
    report = data("report", *(cluster.home / f"on{nodes}.{task}.perf" for task in (0, 1)))
    assert (len(report["nodes"]), report["cores"], len(report["ranks"])) == (nodes, 2, 2)
    assert report["cpu_seconds"] == pytest.approx(2, abs=0.2)


def test_a_cancelled_job_still_gets_its_report(cluster):
    job = cluster.submit(f"exec {PERFMON} run sh -c 'touch going; exec sleep 100'")
    wait_for((cluster.home / "going").exists)
    cluster.run("scancel", job)
    wait_for(lambda: "Memory" in (cluster.home / f"slurm-{job}.out").read_text())
    assert "Terminated" in (cluster.home / f"slurm-{job}.out").read_text()


def test_around_srun_it_says_that_the_tasks_are_not_its_own(cluster):
    job = cluster.submit(f"{PERFMON} run srun true; touch finished")
    wait_for((cluster.home / "finished").exists)
    assert "use `srun perfmon run`" in (cluster.home / f"slurm-{job}.out").read_text()
