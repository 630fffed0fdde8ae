import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers.slurm import Share, parse_allocations, parse_duration, parse_slurm_cgroup
from perfmon.units import GIB

HEAD = "JobId=1 JobName=x UserId=ada(5) GroupId=lab(9) "


def test_a_job_with_uneven_nodes_and_misleading_text(fixtures):
    (job,) = parse_allocations((fixtures / "slurm/scontrol-uneven.txt").read_text())
    assert (job.id, job.name, job.user, job.uid) == ("48211", "big run: JobState=FAILED", "ada", 5100)
    assert (job.state, job.elapsed_seconds, job.limit_seconds) == ("RUNNING", 93784, 172800)
    assert (job.nodes, job.tasks, job.cores_per_task) == (("gpu07", "gpu08", "gpu11"), 10, 4)
    assert job.share_of("gpu11") == Share(("gpu11",), frozenset(range(8, 16)), 64 * GIB, 2, frozenset({2, 7}))
    assert (job.share_of("gpu08").gpu_places, job.share_of("gpu99")) == ({0, 1, 4, 5}, None)


def test_an_array_in_the_one_line_form(fixtures):
    waiting, task = parse_allocations((fixtures / "slurm/scontrol-array.txt").read_text())
    assert (waiting.state, waiting.reason, waiting.nodes) == ("PENDING", "JobArrayTaskLimit", ())
    assert (waiting.tasks, waiting.limit_seconds) == (None, None)
    assert (task.id, task.array_id, task.reason) == ("702", "700_1", None)
    assert task.shares == (Share(("gpu02",), frozenset({4, 5}), None, 0, frozenset()),)


@pytest.mark.parametrize(
    ("gres", "count", "places"),
    [
        ("GRES=gpu:1(IDX:3)", 1, {3}),
        ("GRES=gpu:2080:2(IDX:0-1)", 2, {0, 1}),
        ("GRES=gpu:a100:1(IDX:0),gpu:1g.10gb:2(IDX:4-5)", 3, {0, 4, 5}),
        ("GRES_IDX=gpu(IDX:0,2)", 2, {0, 2}),
        ("GRES=gpu:v100(CNT:4)", 4, set()),
        ("GRES=gpu:2", 2, set()),
        ("GRES=shard:2(0/4,2/4),gpumem:8(CNT:8)", 0, set()),
    ],
)
def test_the_spellings_of_gpus(gres, count, places):
    (share,) = parse_allocations(f"{HEAD}Nodes=n1 CPU_IDs=0 Mem=1 {gres}")[0].shares
    assert (share.gpu_count, share.gpu_places) == (count, places)


def test_durations():
    assert list(map(parse_duration, ["05:06", "4:05:06", "Partition_Limit"])) == [306, 14706, None]


@pytest.mark.parametrize(
    ("text", "root"),
    [
        ("3:memory:/system.slice/slurmd.service\n2:freezer:/slurm/uid_5/job_9/step_0", "/slurm"),
        ("5:devices:/slurm_n1/uid_5/job_9/step_batch/task_0", "/slurm_n1"),
        ("0::/a.slice/b.slice/n1_slurmstepd.scope/job_9/step_0/user", "/a.slice/b.slice/n1_slurmstepd.scope"),
        ("0::/system.slice/slurmstepd.scope/s5KQ2M0T7WAB00/step_0", "/system.slice/slurmstepd.scope"),
        ("0::/user.slice/job_9/session-1.scope", None),
    ],
)
def test_cgroup_paths(text, root):
    assert parse_slurm_cgroup(text) == root


def test_real_output(captures):
    (job,) = parse_allocations((captures / "slurm/scontrol-show-job-details.txt").read_text())
    assert (job.nodes, job.share_of("n2").gpu_count, job.limit_seconds) == (("n1", "n2"), 1, 600)
    newer = parse_allocations((captures / "slurm/sonar-scontrol-oneline-2025.txt").read_text())
    assert [job.state for job in newer] == ["PENDING"] * 3
    assert " " in newer[2].name
    assert all(parse_slurm_cgroup(path.read_text()) for path in (captures / "cgroup").iterdir())


@given(st.text(max_size=40).filter(lambda name: name == name.rstrip()))
def test_any_name_comes_through(name):
    (job,) = parse_allocations(HEAD.replace("=x", f"={name}") + "JobState=RUNNING")
    assert (job.name, job.state) == (name, "RUNNING")


@given(st.integers(0, 1000), st.integers(0, 30), st.text("0[(:-,² \n", max_size=5))
def test_damaged_output_never_raises(fixtures, start, length, noise):
    text = (fixtures / "slurm/scontrol-uneven.txt").read_text()
    assert len(parse_allocations(text[:start] + noise + text[start + length :])) <= 1


@pytest.mark.parametrize("between", ["\n   ", " "])
@pytest.mark.parametrize(
    "fields", [["SLUID=sEKNKTV3WPV500"], ["HetJobIdSet=41-42"], ["HetJobIdSet=41-42", "SLUID=sEKNKTV3WPV500"]]
)
def test_the_fields_that_may_follow_a_name_are_no_part_of_it(fields, between):
    lines = ["JobId=42 HetJobId=41 HetJobOffset=1 JobName=big run", *fields, "UserId=ada(5) GroupId=lab(9)"]
    (job,) = parse_allocations(between.join(lines))
    assert (job.id, job.name, job.user) == ("42", "big run", "ada")
