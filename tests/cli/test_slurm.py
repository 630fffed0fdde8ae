"""The real command under real Slurm, as an ordinary user."""

import os
import shlex
import shutil
import sys

import pytest

from perfmon.recording.reader import Recording
from perfmon.samples.job import Jobs
from perfmon.units import MIB
from tests.rigs.simgpu import make_node
from tests.rigs.slurm import PERFMON, TASK, slurm_cluster
from tests.rigs.snapshots import is_live, link_of, nodes_of, until
from tests.rigs.waiting import wait_for

QUICK = ("--json", "-i", "0.3")
BRIEF = (*QUICK, "--once", "--duration", "1")


@pytest.fixture(scope="module")
def running_cluster():
    with slurm_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.cancel_all()


@pytest.fixture(scope="module")
def with_gpus(running_cluster):
    """The start of a command under which each node has two simulated GPUs."""
    if not shutil.which("gcc"):
        pytest.skip("simulated GPUs need gcc")
    variables = make_node(running_cluster.folder / "gpus", 2)
    for file in (running_cluster.folder / "gpus").glob("gpu?"):
        file.chmod(0o666)
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


def train(cluster, *options, tasks=2):
    """A job whose tasks have all begun."""
    job = cluster.submit(TASK, f"--ntasks={tasks}", *options)
    wait_for(lambda: len(list(cluster.home.glob(f"task-{job}-*"))) == tasks)
    return job


def both_live(nodes):
    return sorted(nodes) == ["n1", "n2"] and all(is_live(node) and node["job"] for node in nodes.values())


def ranks(node):
    return [process["rank"] for process in node["processes"] if process["command"] == "sleep 600"]


@pytest.mark.parametrize("way", ["ssh", "overlap", "interactive"])
def test_on_a_node_it_finds_the_job(cluster, with_gpus, way):
    cluster.submit("sleep 601", "-w", "n1", "--gres=gpu:1", "--mem=100", root=True)  # it takes GPU 0
    job = train(cluster, "-N2", "-J", "my run", "--gres=gpu:1", "--mem=700", "-t", "10")
    attach = [] if way == "ssh" else ["srun", f"--jobid={job}", f"--{way}", "-N1", "-n1", "-w", "n1"]
    done = cluster.run(*with_gpus, *attach, PERFMON, *BRIEF, on="n1" if way == "ssh" else None)
    node = nodes_of(done.stdout)["n1"]
    found = node["job"]
    assert (found["id"], found["name"], found["limit_seconds"], found["other_jobs"]) == (
        job,
        "my run",
        600,
        [],
    )
    assert (found["nodes"], found["tasks"], found["cores_per_task"]) == (2, 2, 1)
    assert (node["host"]["allowed_cores"], found["memory_limit_bytes"]) == (1, 700 * MIB)
    assert found["gpus"] == [node["gpus"][1]["id"]]
    assert ranks(node) == [0]


def test_the_jobs_processes_are_its_work_alone(cluster):
    burn = shlex.join([sys.executable, "-c", "import time\nwhile time.process_time() < 1: pass"])
    job = cluster.submit(f"{burn}; {PERFMON} record own.gz -i 0.3 & {TASK}", "-w", "n1")
    wait_for((cluster.home / f"task-{job}-0").exists)
    cluster.run(
        "srun", f"--jobid={job}", "--overlap", "sh", "-c", f"{PERFMON} record step.gz --duration 1; :"
    )
    samples = Recording(cluster.home / "step.gz").samples()
    (found,) = [sample.reading for sample in samples if isinstance(sample.reading, Jobs)][-1].jobs
    names = cluster.run("cat", *(f"/proc/{pid}/comm" for pid in found.pids)).stdout
    assert names.split() == ["slurm_script", "sleep"]
    assert 0.95 < found.cpu_seconds < 1.2


def test_several_jobs_on_a_node_and_none_on_the_login_node(cluster):
    first, second = (train(cluster, "-w", "n1", tasks=1) for _ in range(2))
    outside = nodes_of(cluster.run(PERFMON, *BRIEF, on="n1").stdout)["n1"]["job"]
    inside = nodes_of(cluster.run("srun", f"--jobid={first}", "--overlap", PERFMON, *BRIEF).stdout)["n1"][
        "job"
    ]
    assert [(job["id"], job["other_jobs"]) for job in (outside, inside)] == [
        (second, [first]),
        (first, [second]),
    ]
    assert nodes_of(cluster.run(PERFMON, *BRIEF).stdout)["login"]["job"] is None


def test_extra_copies_know_that_they_are(cluster):
    job = train(cluster, "-N2", tasks=4)
    program = (
        "import os; from perfmon.collectors.slurm.collector import is_extra_copy;"
        "is_extra_copy() or open(os.environ['SLURM_PROCID'], 'x')"
    )
    copies = ["srun", f"--jobid={job}", "--overlap", "-n4", sys.executable, "-c", program]

    def staying(*argv):
        cluster.run(*argv)
        return [path.unlink() or path.name for path in sorted(cluster.home.glob("[0-9]"))]

    assert staying(*copies) == ["0", "2"]
    assert staying("script", "-qec", shlex.join(["srun", "--pty", *copies[1:]]), "/dev/null") == ["0"]


def test_from_the_login_node_every_node_with_all_its_gpus(cluster, with_gpus):
    job = train(cluster, "-N2", "--gpus-per-task=1", tasks=4)
    # An agent's step would by itself get one GPU of the two, as each of the job's tasks does.
    remote = "PERFMON_REMOTE=sh -c 'head -c0 /run/fakegpu/* >/dev/null && exec $0 \"$@\"' " + PERFMON
    with cluster.start(*with_gpus, remote, PERFMON, *QUICK, "--job", job) as viewer:
        nodes = until(
            viewer, lambda nodes: both_live(nodes) and all(n["gpus"] and ranks(n) for n in nodes.values())
        )
        assert sorted(cluster.steps(job)) == ["batch", "perfmon", "sh"]
    assert [ranks(nodes[name]) for name in ("n1", "n2")] == [[0, 1], [2, 3]]
    assert [(node["job"]["id"], len(node["gpus"])) for node in nodes.values()] == [(job, 2)] * 2


def test_a_job_with_uneven_gpus(cluster, with_gpus):
    job = train(cluster, "-N2", "--gpus=3")
    with cluster.start(*with_gpus, PERFMON, *QUICK, "--job", job) as viewer:
        nodes = until(
            viewer, lambda nodes: both_live(nodes) and all(n["job"]["gpus"] for n in nodes.values())
        )
    assert sorted(len(node["job"]["gpus"]) for node in nodes.values()) == [1, 2]


def test_from_inside_one_of_the_jobs_steps(cluster):
    job = train(cluster, "-N2")
    inside = ["srun", f"--jobid={job}", "--overlap", "-N1", "-n1"]
    assert both_live(nodes_of(cluster.run(*inside, PERFMON, *QUICK, "--once", "--job", job).stdout))


def test_an_arrays_task(cluster):
    array = cluster.submit("sleep 600", "--array=1-3", wait=False)
    wait_for(lambda: cluster.state(array).split() == ["RUNNING"] * 3)
    raw = cluster.run("squeue", "-h", "-j", f"{array}_1", "-o", "%A").stdout.strip()
    (node,) = nodes_of(cluster.run(PERFMON, *QUICK, "--once", "--job", f"{array}_1").stdout).values()
    assert node["job"]["id"] == raw != array
    cluster.run("scancel", f"{array}_3")  # it has the array's own number
    assert "is an array: name one" in cluster.run(PERFMON, "--once", "--job", array, check=False).stderr


@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_the_viewers_end_leaves_no_step_and_the_job_untouched(cluster, name):
    job = train(cluster, "-N2")
    with cluster.start(PERFMON, *QUICK, "--job", job) as viewer:
        until(viewer, both_live)
        cluster.run("srun", f"--jobid={job}", "--overlap", "-N2", "true")
        viewer.kill_inside(name)
        wait_for(lambda: sorted(cluster.steps(job)) == ["batch", "sh"])
    assert cluster.state(job) == "RUNNING"


def test_the_jobs_next_step_is_not_blocked_and_its_end_closes_the_recording(cluster):
    job = cluster.submit("until test -e go; do sleep .1; done; srun touch next-step", "-N2", "--gres=gpu:2")
    with cluster.start(PERFMON, *QUICK, "--job", job, "--record", "job.gz") as viewer:
        until(viewer, both_live)
        (cluster.home / "go").touch()
        assert (viewer.communicate(timeout=60)[1], viewer.returncode) == (
            f"perfmon: job {job} has ended\n",
            0,
        )
    assert (cluster.home / "next-step").exists()
    assert cluster.state(job) in ("COMPLETED", "COMPLETING")
    replayed = cluster.run(PERFMON, "replay", "--json", "job.gz").stdout
    assert any(both_live(nodes_of(line)) for line in replayed.splitlines())


def test_the_recipe_for_a_batch_script(cluster):
    recipe = f'{PERFMON} record batch.gz --job "$SLURM_JOB_ID" & trap "kill $!; wait $!" EXIT'
    heard = "until zgrep -q 'n2.*tick' batch.gz; do sleep .2; done"
    job = cluster.submit(f"{recipe}; {heard}; srun sleep 2; date +%s.%N >ended", "-N2")
    wait_for(lambda: cluster.state(job) == "COMPLETED")
    recording = Recording(cluster.home / "batch.gz")
    assert {sample.node for sample in recording.samples() if isinstance(sample.reading, Jobs)} == {"n1", "n2"}
    assert recording.span()[1] > float((cluster.home / "ended").read_text()) - 1.9


def test_a_silent_node_goes_stale_and_a_dead_one_says_so_while_the_other_goes_on(cluster):
    job = train(cluster, "-N2")
    remote = f"PERFMON_REMOTE=sh -c 'echo $$ >$HOME/agent-$SLURMD_NODENAME; exec $0 \"$@\"' {PERFMON}"
    with cluster.start("env", remote, PERFMON, *QUICK, "--job", job) as viewer:
        until(viewer, both_live)
        agent = int((cluster.home / "agent-n2").read_text())
        cluster.signal("STOP", agent)
        until(viewer, lambda nodes: nodes["n2"]["stale"] and is_live(nodes["n1"]))
        cluster.signal("CONT", agent)
        cluster.signal("USR1", agent)
        until(viewer, both_live)
        cluster.signal("KILL", agent)
        nodes = until(viewer, lambda nodes: link_of(nodes["n2"])["status"] == "failed")
        assert "Killed" in link_of(nodes["n2"])["message"]
        until(viewer, lambda nodes: nodes["n2"]["stale"] and is_live(nodes["n1"]))


def test_agents_that_gave_up_on_a_suspended_viewer_are_started_again(cluster):
    job = train(cluster, "-N2")
    once = f'mkdir $HOME/gave-up-$SLURMD_NODENAME && exit 75; exec {PERFMON} "$@"'
    remote = f"PERFMON_REMOTE=sh -c {shlex.quote(once)} sh"
    assert both_live(nodes_of(cluster.run("env", remote, PERFMON, *QUICK, "--once", "--job", job).stdout))


def test_each_job_that_cannot_be_followed_gets_one_line(cluster):
    pending = cluster.submit("true", "--hold", wait=False)
    finished, others, ours = cluster.submit("true"), cluster.submit("sleep 600", root=True), train(cluster)
    wait_for(lambda: cluster.state(finished) == "COMPLETED")
    causes = {
        pending: "is pending (JobHeldUser)",
        finished: "has already ended (completed)",
        others: "belongs to root",
        "99999": "Slurm knows no job 99999",
        "1;x": "is not a Slurm job id",
        ours: "it has no command /missing/perfmon",
    }
    for job, cause in causes.items():
        done = cluster.run(
            "env", "PERFMON_REMOTE=/missing/perfmon", PERFMON, "--once", "-j", job, check=False
        )
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert cause in done.stderr


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_a_cluster_without_cgroups():
    with slurm_cluster(cgroups=False) as cluster:
        job = train(cluster, "-N2", "--mem=700")
        for attach in ([], ["srun", f"--jobid={job}", "--overlap", "-N1", "-n1", "-w", "n2"]):
            node = nodes_of(cluster.run(*attach, PERFMON, *BRIEF, on="n2").stdout)["n2"]
            assert (node["job"]["id"], node["host"]["allowed_cores"], ranks(node)) == (job, 1, [1])
