"""The command that is run for a finding, and the bell."""

import json
import re
import shlex
import time

import psutil
import pytest

from perfmon.cli.on_finding import OnFinding, alerting
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.unattended import commands
from perfmon.unattended.commands import CommandRunner
from perfmon.unattended.on_finding import Alerts
from tests.rigs.commands import once, perfmon
from tests.rigs.large_job import HANG, STARVED, LargeJob
from tests.rigs.shared_node import shared_rounds
from tests.rigs.terminal import Terminal
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import PERFMON


def alerts(samples, after):
    monitor, sent = Monitor(), []
    watch = Alerts(after, sent.append)
    for sample in samples:
        if monitor.add(sample):
            watch.check(monitor)
    return [json.loads(alert.as_line()) for alert in sent]


@pytest.mark.parametrize(("after", "count"), [(0, 3), (20, 2), (60, 0)])
def test_once_for_each_episode_that_lasts(after, count):
    def starved(second, trainer):
        return 10 < second < 45 or 70 < second < 80 or 100 < second < 135

    sent = alerts((sample for samples in shared_rounds(150, starved, gpus=1) for sample in samples), after)
    assert [alert["finding"]["cause"] for alert in sent] == ["too-few-workers"] * count
    for alert in sent:
        assert (alert["node"], alert["job"]["id"], alert["job"]["name"]) == ("simulated", "1", "$(touch 0)")
        assert after <= alert["finding"]["duration_seconds"] < after + 7


def test_pauses_that_recur_are_one_episode(fixtures):
    sent = alerts(Recording(fixtures / "runs/checkpoint.jsonl.gz").samples(), 3)
    assert [alert["finding"]["cause"] for alert in sent] == ["checkpoint"]


def test_a_command_that_hangs_is_ended_with_its_children_and_the_next_ones_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    complaints = []
    script = (
        'read -r word; if [ "$word" = hang ]; then sleep 600 & echo $! >> pids; wait; fi; echo "$word" > out'
    )
    runner = CommandRunner(script, complaints.append, seconds=1)
    for word in [b"hang\n"] * commands.AT_ONCE + [b"$(touch injected)\n"]:
        runner.submit(word)
    wait_for(lambda: (tmp_path / "out").exists() and len(complaints) == commands.AT_ONCE)
    runner.close()
    assert set(complaints) == {"the --on-finding command was ended after 1 s"}
    assert (tmp_path / "out").read_text() == "$(touch injected)\n" and not (tmp_path / "injected").exists()

    def sleeping():
        pids = set(map(int, (tmp_path / "pids").read_text().split()))
        return [p for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != "zombie"]

    wait_for(lambda: not sleeping())


def test_findings_that_still_wait_at_the_end_are_counted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "EXIT_SECONDS", 0)
    complaints = []
    runner = CommandRunner("touch began.$$; until [ -e go ]; do sleep 0.1; done", complaints.append)
    for _ in range(commands.AT_ONCE + 2):
        runner.submit(b"")
    wait_for(lambda: len(list(tmp_path.glob("began.*"))) == commands.AT_ONCE)
    runner.close()
    (tmp_path / "go").touch()
    assert complaints == ["the --on-finding command was not run for 2 findings, as perfmon has ended"]


def test_a_hang_is_told_while_the_commands_for_many_stalls_are_stuck(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "MOST_WAITING", 2)
    script = (
        """if grep -q '"cause":"hang"'; then touch told; else until [ -e told ]; do sleep 0.2; done; fi"""
    )
    job, monitor, complaints = LargeJob(2, interval=2), Monitor(), []
    with alerting(OnFinding(script, after=0), complain=complaints.append) as check:
        try:
            for fault in [None] * 4 + [STARVED] * 8 + [HANG] * 14:
                for sample in job.next_samples(fault):
                    if monitor.add(sample):
                        check(monitor)
            wait_for((tmp_path / "told").exists)
        finally:
            (tmp_path / "told").touch()
    assert "is skipped for some findings" in complaints[0]


def test_the_recorder_goes_on_after_a_command_that_fails(job, tmp_path):
    job.stall()
    path, options = tmp_path / "run.jsonl.gz", ("--on-finding", "cat; exit 3", "--after", 1, "--duration", 8)
    done = perfmon("record", path, *options, environment=job.environment)
    alert = json.loads(done.stdout.splitlines()[0])
    assert alert["simulated"] and alert["finding"]["summary"].startswith("GPU 0 is idle")
    assert "the --on-finding command ended with status 3" in done.stderr
    first, last = Recording(path).span()
    assert last - first > 7


def bells(terminal):
    """The same byte also ends an operating system command."""
    return re.sub(rb"\x1b\][^\a\x1b]*\a", b"", terminal.output).count(b"\a")


def test_the_dashboard_rings_once_for_a_hang_and_runs_the_command(job, tmp_path):
    out = tmp_path / "alerts"
    command = [*PERFMON, "--on-finding", f"tee -a {shlex.quote(str(out))}; false", "--after", 0]
    holder = once("--duration", 0.5, environment=job.environment)["gpus"][0]["processes"][0]["pid"]
    with Terminal(command, (120, 40), job.environment) as terminal:
        terminal.wait_for("GPU 0 is busy")
        assert not bells(terminal)
        psutil.Process(holder).suspend()
        terminal.wait_for("The job is hung", "command ended with status 1", lambda _: bells(terminal))
        wait_for(lambda: '"cause":"hang"' in out.read_text())
        time.sleep(1.2)
        terminal.read()
        assert bells(terminal) == 1 and b'"finding"' not in terminal.output


def test_after_alone_is_refused():
    assert "--after needs --on-finding" in perfmon("--after", 5, status=2).stderr
