"""The real py-spy on real processes."""

import contextlib
import json
import os
import sys

import pytest

from perfmon.collectors.stacks import py_spy
from perfmon.recording.reader import Recording
from tests.rigs.commands import once, perfmon, refusal, started
from tests.rigs.sshd import loopback_sshd
from tests.rigs.workloads import ordinary_user

pytestmark = pytest.mark.skipif(not py_spy.find(), reason="needs py-spy")

RANK = """\
import os, time
def load(secret):
    os.read(os.pipe()[0], 1)
def meet():
    time.sleep(600)
print(flush=True)
load("hunter" + "2") if os.environ["RANK"] == "2" else meet()
"""
SUMMARY = "rank 2 in load, train.py:3; ranks 0-1,3 in sleep, train.py:5"


@pytest.fixture
def ranks(tmp_path):
    """The PID of each of four ranks that hold no device and use no CPU."""
    (tmp_path / "train.py").write_text(RANK)
    with contextlib.ExitStack() as stack:
        command = [sys.executable, tmp_path / "train.py"]
        jobs = [stack.enter_context(started(command, {"RANK": str(rank)})) for rank in range(4)]
        for job in jobs:
            job.stdout.readline()
        yield [job.pid for job in jobs]


def test_the_odd_rank_is_first_and_no_variable_is_read(ranks):
    chosen = ["--pid", ",".join(map(str, ranks))]
    assert perfmon("stacks", *chosen).stdout.splitlines()[0] == SUMMARY
    output = perfmon("stacks", "--json", *chosen).stdout
    odd = json.loads(output)["groups"][0]
    assert [process["pid"] for process in odd["processes"]] == [ranks[2]]
    assert odd["frames"][0]["function"] == "load" and "hunter" not in output


def test_ranks_that_sleep_are_found_on_other_nodes(ranks, tmp_path):
    with loopback_sshd(tmp_path) as sshd:
        output = perfmon("stacks", "--json", "--hosts", "gpu[01-02]", environment=sshd.environment).stdout
    found = {
        (each["node"], each["pid"]) for group in json.loads(output)["groups"] for each in group["processes"]
    }
    assert found >= {(node, pid) for node in ("gpu01", "gpu02") for pid in ranks}


def test_what_cannot_be_read_gets_one_line(ranks):
    with started(["sleep", "60"]) as other:
        assert "is not Python" in refusal("stacks", "--pid", other.pid)
    if ordinary_user():
        assert "another user's" in refusal("stacks", "--pid", ranks[0], cwd="/", **ordinary_user())


@pytest.mark.parametrize(("scope", "words"), [(1, "have it set to 0"), (3, "reboot"), (0, "SYS_PTRACE")])
def test_a_refusal_says_what_would_allow_it(monkeypatch, tmp_path, scope, words):
    (tmp_path / "scope").write_text(f"{scope}\n")
    monkeypatch.setattr(py_spy, "YAMA_SCOPE", str(tmp_path / "scope"))
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    monkeypatch.setattr(py_spy.procfs, "owner", lambda pid: 1000)
    assert words in py_spy.why_refused(1)


def test_a_stall_gets_its_line_unless_stacks_are_off(job, tmp_path):
    job.stall()
    path = tmp_path / "off.gz"
    with started(
        [sys.executable, "-m", "perfmon", "record", path, "--no-stacks", "--duration", 8], job.environment
    ) as off:
        (finding, *_) = once("--duration", 9, environment=job.environment)["findings"]
        off.wait()
    assert finding["where"][0]["file"] == "busy_node.py"
    assert not [
        sample for sample in Recording(path).samples() if sample.source == "stacks" and sample.reading
    ]
