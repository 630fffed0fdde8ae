"""`perfmon jobs` with stand-ins for Slurm's commands. test_cluster.py has the real ones."""

import asyncio
import json

import pytest

from perfmon.diagnosis.job_summary import summarise, worst_first
from perfmon.errors import PerfmonError
from perfmon.feeds import job_survey
from perfmon.feeds.job_survey import JobSurvey
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from tests.rigs.commands import perfmon, refusal


def slurm(folder, squeue):
    for name, script in (("squeue", squeue), ("scontrol", "echo 'controller is down' >&2; exit 1")):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return {"PATH": str(folder)}


def test_with_no_scheduler_no_jobs_or_no_answer(tmp_path):
    assert "no Slurm or PBS command" in refusal("jobs", environment={"PATH": str(tmp_path)})
    assert "no running job" in perfmon("jobs", environment=slurm(tmp_path, "true")).stderr
    assert json.loads(perfmon("jobs", "--json", environment=slurm(tmp_path, "true")).stdout)["jobs"] == []
    assert "timed out" in refusal("jobs", environment=slurm(tmp_path, "echo timed out >&2; exit 1"))


def test_a_job_that_cannot_be_followed_says_why_and_has_no_figures(tmp_path):
    (job,) = json.loads(perfmon("jobs", "--json", environment=slurm(tmp_path, "echo 7")).stdout)["jobs"]
    assert job["verdict"]["state"] == "unknown" and "controller is down" in job["verdict"]["summary"]
    assert job["busy_percent"] is job["lost_percent"] is job["lost_seconds"] is None


def test_a_few_at_a_time_and_a_late_hang_is_waited_for(fixtures, monkeypatch):
    recordings = {"1": "jobs/ranks-healthy", "2": "jobs/ranks-one-hung", "3": "runs/one-worker"}
    following, most = set(), 0

    async def follow_job(job_id, settings, sink):
        nonlocal most
        following.add(job_id)
        most = max(most, len(following))
        try:
            await asyncio.sleep(0.02)
            if job_id == "4":
                return "job 4 has ended"
            if job_id not in recordings:
                raise PerfmonError("it is suspended")
            for sample in Recording(fixtures / f"{recordings[job_id]}.jsonl.gz").samples():
                sink(sample)
            await asyncio.sleep(0.1)
        finally:
            following.remove(job_id)

    monkeypatch.setattr(job_survey, "follow_job", follow_job)
    monkeypatch.setattr(job_survey, "START_GAP_SECONDS", 0)
    survey = JobSurvey([str(number) for number in range(1, 10)])
    asyncio.run(survey.look_once())
    assert most == job_survey.AT_ONCE
    assert [job.id for job in survey.jobs] == list("23567891")
    hung, stalled, *_, healthy = survey.jobs
    assert (hung.findings[0].cause, stalled.findings[0].cause) == ("hang", "too-few-workers")
    assert (healthy.verdict.state, healthy.lost_percent) == ("healthy", 0) and healthy.steps_per_second > 0


def summary_of(path):
    monitor = Monitor()
    for sample in Recording(path).samples():
        monitor.add(sample)
    return summarise("1", monitor.snapshot(), monitor.nodes, sum(monitor.ledger.lost_totals().values()))


@pytest.mark.parametrize("name", ["runs/one-worker", "jobs/trainer-no-workers", "jobs/pool-io"])
def test_a_steady_stalls_busy_and_lost_shares_add_up(fixtures, name):
    job = summary_of(fixtures / f"{name}.jsonl.gz")
    assert job.busy_percent + job.lost_percent == pytest.approx(100, abs=3)


def test_ranks_that_read_busy_while_they_wait_count_as_lost(fixtures):
    deadlock = summary_of(fixtures / "jobs/ranks-deadlock.jsonl.gz")
    straggler = summary_of(fixtures / "runs/straggler.jsonl.gz")
    assert deadlock.busy_percent > 95 and deadlock.lost_percent == 100
    assert straggler.lost_percent == pytest.approx(straggler.findings[0].lost_percent, abs=5)
    assert worst_first(deadlock) < worst_first(straggler)
