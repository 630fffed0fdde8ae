"""The log, closed pipes and signals."""

import os
import signal
import subprocess
import sys

from perfmon.cli.headless import follow
from perfmon.cli.main import SUBCOMMANDS
from perfmon.cli.main import perfmon as group
from perfmon.cli.signals import STOP_SIGNALS
from perfmon.collectors.base import Settings
from perfmon.feeds.live import open_live
from perfmon.lessons.catalogue import lessons
from tests.rigs.commands import perfmon, refusal, started
from tests.rigs.workloads import PERFMON

LESSON = lessons()["too-few-workers"]
WITH_A_BROKEN_COLLECTOR = """
from perfmon.cli.main import main
from perfmon.collectors.host.collector import HostCollector

async def read_badly(self):
    return {}["missing"]

HostCollector.read = read_badly
main()
"""


def test_a_collectors_traceback_goes_to_the_log_and_never_to_the_terminal(tmp_path):
    command = [sys.executable, "-c", WITH_A_BROKEN_COLLECTOR, "--json", "-i", "0.2", "--duration", "0.4"]
    for options in ([], ["--log", tmp_path / "log"]):
        result = subprocess.run([*command, *options], capture_output=True, text=True, timeout=60)
        assert result.stderr == "" and "KeyError: 'missing'" in result.stdout
    assert "in read_badly" in (tmp_path / "log").read_text()


def test_every_command_takes_a_log():
    for name in SUBCOMMANDS * 2:
        assert [param.name for param in group.get_command(None, name).params].count("log") == 1


def test_the_log_is_appended_to_by_a_failure_and_by_the_sampler_of_a_run(tmp_path):
    log = tmp_path / "log"
    refusal("replay", "--log", log, tmp_path / "missing")
    perfmon("run", "--log", log, "sleep", "1.5")
    assert "ERROR perfmon: cannot read" in log.read_text() and "host: ok" in log.read_text()


def test_the_log_is_never_added_to_another_kind_of_file(tmp_path):
    recording = tmp_path / "run"
    recording.write_bytes(LESSON.read_bytes())
    assert "is not a log" in refusal("report", "--log", recording)
    assert recording.read_bytes() == LESSON.read_bytes()
    assert "cannot write the log" in refusal("--once", "--log", tmp_path / "no/log")


def test_a_reader_that_has_had_enough_is_no_failure():
    with started([*PERFMON, "replay", "--json", LESSON], stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == ("", 0)


def test_after_a_signal_has_stopped_a_feed_the_handlers_are_as_before_and_no_alarm_is_set():
    before = [signal.getsignal(number) for number in STOP_SIGNALS]
    follow(open_live(Settings(0.2), None, None, None), lambda _: os.kill(os.getpid(), signal.SIGTERM))
    assert [signal.getsignal(number) for number in STOP_SIGNALS] == before
    assert signal.alarm(0) == 0
