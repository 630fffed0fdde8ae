import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers.pbs import Share, parse_jobs
from perfmon.units import GIB
from tests.rigs.pbs import JOB, as_json, as_text, attributes

DESCRIBED = attributes(["a", "b", "b"], 8, 2, "R")


@pytest.mark.parametrize(
    "text",
    [
        as_json(JOB, DESCRIBED),
        as_json(JOB, DESCRIBED | {"Variable_List": {}}),
        as_text(JOB, DESCRIBED),
        "a banner\n" + as_json(JOB, DESCRIBED),
    ],
    ids=["invalid-json", "valid-json", "text", "banner"],
)
def test_every_form_gives_the_same_job(text):
    (job,) = parse_jobs(text)
    assert (job.id, job.name, job.state, job.cores, job.ranks) == (JOB, "train", "R", 24, 6)
    assert (job.used_seconds, job.limit_seconds) == (570, 3600)
    assert job.shares == {"a": Share(8, 4 * GIB, 1), "b": Share(16, 8 * GIB, 2)}
    assert (job.share_of("B.example.org").cores, job.share_of("c")) == (16, Share())


def test_a_chunk_of_several_vnodes_is_added_up():
    vnodes = "(a[0]:ncpus=4:mem=1gb+a[1]:ncpus=4:ngpus=2:mem=1gb)"
    (job,) = parse_jobs(as_text(JOB, DESCRIBED | {"exec_host": "a/0*8", "exec_vnode": vnodes}))
    assert job.shares == {"a": Share(8, 2 * GIB, 2)}


def test_a_variable_cannot_pass_for_an_attribute():
    (job,) = parse_jobs(as_json(JOB, DESCRIBED | {"Variable_List": {"job_state": "F", "A": "BARE"}}))
    assert job.state == "R"


@given(st.text(), st.integers(0, 900), st.sampled_from([as_json, as_text]))
def test_damage_never_raises(noise, place, form):
    text = form(JOB, DESCRIBED)
    assert len(parse_jobs(text[:place] + noise + text[place + 3 :])) <= 1


@pytest.mark.parametrize(
    ("name", "limit", "used", "shares"),
    [
        ("2nodes-v19.json", 60, None, {"charon24": Share(2, 4 * GIB), "charon21": Share(2, 4 * GIB)}),
        ("gpu-v2021.json", 1200, 77, {"khas024": Share(1, None, 1)}),
        ("f-cray.txt", 300, 11, {"mom2": Share(24)}),
        (
            "f-wrapped.txt",
            300,
            128,
            {"node0088": Share(2, GIB, 0), "node0094": Share(4, 2 * GIB, 0), "node0085": Share(2, GIB, 0)},
        ),
    ],
)
def test_real_output(captures, name, limit, used, shares):
    (job,) = parse_jobs((captures / f"more/pbs-qstat-{name}").read_text())
    assert (job.limit_seconds, job.used_seconds, job.shares) == (limit, used, shares)
    assert job.started is not None


@pytest.mark.parametrize("fault", ["escapes", "numbers"])
def test_real_invalid_lines_change_nothing(captures, fault):
    text = (captures / "more/pbs-qstat-gpu-v2021.json").read_text()
    lines = (captures / f"more/pbs-qstat-invalid-{fault}-fragment.txt").read_text()
    opening = '"Variable_List":{\n'
    assert parse_jobs(text.replace(opening, opening + lines)) == parse_jobs(text) != []
