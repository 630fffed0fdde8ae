"""The two ways to a job's dashboard under real Slurm, on a real pseudo-terminal."""

import pytest

from tests.rigs.slurm import PERFMON, TASK, slurm_cluster
from tests.rigs.terminal import Terminal
from tests.rigs.waiting import wait_for


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as cluster:
        yield cluster


@pytest.fixture
def job(cluster):
    job = cluster.submit(TASK, "-N2", "-n2", "-J", "my-run")
    wait_for(lambda: len(list(cluster.home.glob(f"task-{job}-*"))) == 2)
    yield job
    cluster.cancel_all()


def dashboard(cluster, *command):
    return Terminal(cluster.command("env", "TERM=xterm-256color", "LANG=C.UTF-8", *command, "-i", 0.3))


@pytest.mark.parametrize(
    ("options", "node", "rank"), [("--overlap -N1 -n1 -w n2", "n2", 1), ("--interactive", "n1", 0)]
)
def test_on_one_node_through_srun(cluster, job, options, node, rank):
    with dashboard(cluster, "srun", f"--jobid={job}", *options.split(), "--pty", PERFMON) as terminal:
        terminal.wait_for("● live", f" {node} ", "my-run", f"rank {rank} sleep 600")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()
    wait_for(lambda: sorted(cluster.steps(job)) == ["batch", "sh"])


def test_every_node_from_the_login_node(cluster, job):
    with dashboard(cluster, PERFMON, "--job", job) as terminal:
        terminal.wait_for("● live", "n1", "n2", "my-run")
        terminal.press("down", "\r")
        terminal.wait_for("sleep 600")
        assert "perfmon" in cluster.steps(job)
        terminal.press("q")
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()
    wait_for(lambda: sorted(cluster.steps(job)) == ["batch", "sh"])
    assert cluster.state(job) == "RUNNING"


def test_the_jobs_end_gives_the_terminal_back(cluster, job):
    with dashboard(cluster, PERFMON, "--job", job) as terminal:
        terminal.wait_for("● live", "n1", "n2")
        cluster.run("scancel", job)
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()
        assert f"job {job} has ended".encode() in terminal.output.rpartition(b"\x1b[?1049l")[2]
