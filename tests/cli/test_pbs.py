"""The real command under a stand-in for PBS, with real processes and a real sshd."""

import contextlib
import json
import subprocess

import pytest

from tests.rigs.commands import perfmon, python, refusal, started
from tests.rigs.pbs import JOB, Server
from tests.rigs.snapshots import is_live, until
from tests.rigs.sshd import loopback_sshd
from tests.rigs.workloads import PERFMON


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path)


def test_a_job_is_followed_through_ssh_to_its_end(server, tmp_path):
    with loopback_sshd(tmp_path), contextlib.ExitStack() as job:  # its ssh lies beside qstat
        job.enter_context(started(["sleep", 90], {"PBS_JOBID": JOB}))
        command = [*PERFMON, "--json", "-i", "0.3", "--job", "48211.pbs01"]
        remote = {"PERFMON_REMOTE": f"env PATH={tmp_path}:/bin {' '.join(PERFMON)}"}
        with started(command, server.environment | remote, stderr=subprocess.PIPE) as viewer:
            nodes = until(
                viewer,
                lambda nodes: all(is_live(n) and n["job"] and n["job"]["name"] for n in nodes.values()),
            )
            assert {name: node["job"]["id"] for name, node in nodes.items()} == {"gpu01": JOB, "gpu02": JOB}
            assert nodes["gpu01"]["job"]["allocated_cores"] == 1
            server.describe(state="E")
            job.close()
            assert viewer.communicate(timeout=60)[1] == "perfmon: job 48211.pbs01 has ended\n"
    assert len(server.calls()) == 4  # at the start, from each node, and at the end


@pytest.mark.parametrize(
    ("job", "said"),
    [
        ({"state": "Q", "hosts": ()}, "is queued"),
        ({"state": "B", "job_id": "48211[].pbs01"}, "name one of its subjobs, such as 48211[1]"),
        ({"hosts": ["-x"]}, "is not a host's name"),
        (None, "cannot ask PBS about job 48211.pbs01: qstat: cannot connect"),
    ],
)
def test_a_job_that_cannot_be_followed_says_why(server, job, said):
    server.describe(**job) if job else server.refuse("cannot connect to server")
    assert said in refusal("--once", "--job", "48211.pbs01", environment=server.environment)


def test_a_report_has_the_job_and_a_request_in_pbss_words(server, tmp_path):
    path = tmp_path / "run.jsonl.gz"
    with python("while True: pass", environment={"PBS_JOBID": JOB}):
        perfmon("record", path, "-i", 0.3, "--duration", 1.5, environment=server.environment)
    report = json.loads(perfmon("report", path, "--format", "json").stdout)
    assert report["cores"] == 1
    assert report["request"]["flags"].startswith("-l select=1:ncpus=1:mpiprocs=1:mem=")
