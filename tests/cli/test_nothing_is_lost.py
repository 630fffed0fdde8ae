"""A slip of the hand costs no recording, and `run` loses no process."""

import csv
import os
import signal
import subprocess
import sys
import time

import pytest

from perfmon.errors import PerfmonError
from perfmon.recording.reader import Recording
from perfmon.recording.recorder import Recorder
from perfmon.samples import LINK_SOURCE, Sample, Status, Tick
from tests.rigs.commands import perfmon
from tests.rigs.reporting import call, data, text
from tests.rigs.workloads import PERFMON


def tick(second):
    return Sample("sim", "clock", second, second, Tick(1.0))


@pytest.fixture
def precious(tmp_path):
    recorder = Recorder()
    recorder.start(tmp_path / "before.perf")
    recorder.add(tick(1))
    recorder.stop()
    return tmp_path / "before.perf"


def test_a_mistyped_command_leaves_no_recording_and_destroys_none(tmp_path, precious):
    held = precious.read_bytes()
    for options in (["-o", tmp_path / "new.perf"], ["-o", precious], ["-o", precious, "--overwrite"]):
        perfmon("run", *options, "--", "no-such-command", status=127)
    assert (list(tmp_path.iterdir()), precious.read_bytes()) == ([precious], held)


def test_a_file_is_replaced_only_once_there_is_a_reading_for_it(precious):
    for sample, kept in (
        (Sample("sim", LINK_SOURCE, 5, 5, None, Status.FAILED, "no such host"), tick(1)),
        (tick(9), tick(9)),
    ):
        recorder = Recorder()
        recorder.start(precious, overwrite=True)
        recorder.add(sample)
        recorder.stop()
        assert (list(Recording(precious).samples()), recorder.problem) == ([kept], None)


def test_two_recorders_cannot_share_a_file(tmp_path):
    path, first = tmp_path / "run.perf", Recorder()
    first.start(path, overwrite=True)
    first.add(tick(1))
    with pytest.raises(PerfmonError, match="another perfmon is recording to it"):
        Recorder().start(path, overwrite=True)
    assert "another perfmon" in perfmon("record", path, "--overwrite", "--duration", 1, status=1).stderr
    assert "recorded to" in perfmon("run", "-o", path, "--overwrite", "true").stderr
    first.add(tick(2))
    first.stop()
    assert list(Recording(path).samples()) == [tick(1), tick(2)]
    assert data("report", tmp_path / "run-2.perf")["exit_status"] == 0


@pytest.mark.parametrize("command", ["report", "compare"])
def test_a_report_does_not_replace_a_recording(fixtures, precious, command):
    held = precious.read_bytes()
    runs = [fixtures / "runs" / "healthy.jsonl.gz"] * (1 if command == "report" else 2)
    result = call(command, *runs, "-o", precious)
    assert (result.exit_code, precious.read_bytes()) == (2, held)
    assert "is a recording" in result.stderr


@pytest.mark.parametrize("then", ["pass", "os.close(1); time.sleep(3)"], ids=["ended", "still there"])
def test_run_follows_a_worker_whose_parent_has_exited(tmp_path, then):
    """The worker burns a known CPU time, however busy the machine is, and the command waits on a pipe."""
    worker = f"import os, time\nwhile time.process_time() < 1: pass\n{then}"
    script = f'({sys.executable} -c "{worker}" 2>&- &) | cat'
    perfmon("run", "-i", 0.2, "-o", tmp_path / "run", "sh", "-c", script)
    report = data("report", tmp_path / "run")
    assert report["user_seconds"] < 0.2
    assert report["cpu_seconds"] == pytest.approx(1, abs=0.1)
    rows = csv.DictReader(text("report", tmp_path / "run", "--format", "csv").splitlines())
    assert any(float(row["busy_cores"] or 0) for row in rows)


def has_loaded(pid, library):
    with open(f"/proc/{pid}/maps") as maps:
        return library in maps.read()


def is_supervisor(pid):
    with open(f"/proc/{pid}/cmdline") as command:
        return "run_supervisor" in command.read()


@pytest.mark.parametrize(
    "has_come",
    [lambda pid: has_loaded(pid, "msgspec"), is_supervisor],
    ids=["while it loads", "as the supervisor starts"],
)
def test_ctrl_c_in_the_first_moments_prints_no_traceback(has_come):
    command = [*PERFMON, "run", "sleep", "30"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while not (has_come(process.pid) or is_supervisor(process.pid)):
            time.sleep(0.001)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=20)[1]
    assert process.returncode != 0
    assert "Traceback" not in errors and "KeyboardInterrupt" not in errors
