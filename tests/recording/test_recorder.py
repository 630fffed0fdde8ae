import gzip
import json
import os
import stat
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

from perfmon.errors import PerfmonError
from perfmon.recording import history, output
from perfmon.recording.reader import Recording
from perfmon.recording.recorder import Recorder
from perfmon.samples import GAP_SOURCE, Sample
from perfmon.samples.run import RunResult
from tests.conftest import ROOT
from tests.rigs.rounds import START, busy_samples
from tests.rigs.waiting import wait_for

SAMPLES = busy_samples(300)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl.gz"


def feed(recorder, samples):
    for sample in samples:
        recorder.add(sample)


def record(path, samples, **options):
    recorder = Recorder()
    recorder.start(path, **options)
    feed(recorder, samples)
    recorder.stop()
    return recorder


def read(path):
    return list(Recording(path).samples())


def python(program, *arguments, **options):
    prelude = "import sys\nfrom tests.recording.test_recorder import *\npath = sys.argv[1]\n"
    return subprocess.Popen([sys.executable, "-c", prelude + program, *arguments], cwd=ROOT, **options)


def test_the_file_is_private_json_lines_in_gzip(path):
    recorder = record(path, SAMPLES)
    assert read(path) == SAMPLES
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (recorder.size_bytes, recorder.problem, recorder.path) == (path.stat().st_size, None, None)
    rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    assert (rows[0], len(rows)) == ({"format": "perfmon-recording", "version": 1}, len(SAMPLES) + 1)


def test_it_overwrites_only_when_asked(path):
    path.write_text("precious" * 9999)
    with pytest.raises(PerfmonError, match="already exists"):
        Recorder().start(path)
    assert path.read_text() == "precious" * 9999
    record(path, SAMPLES[:6], overwrite=True)
    assert (read(path), stat.S_IMODE(path.stat().st_mode)) == (SAMPLES[:6], 0o600)


def test_a_missing_folder_is_refused_at_once(tmp_path):
    with pytest.raises(PerfmonError, match="No such file"):
        Recorder().start(tmp_path / "no" / "file")


def test_what_came_before_sigkill_is_written_though_no_more_samples_come(path):
    child = python(
        "r = Recorder(); r.start(path); feed(r, SAMPLES[:14]); input()", path, stdin=subprocess.PIPE
    )
    with child:
        wait_for(lambda: path.exists() and path.stat().st_size > 999 and len(read(path)) == 14)
        child.kill()
    assert read(path) == SAMPLES[:14]


def test_a_step_in_the_wall_clock_changes_nothing(path):
    stepped = SAMPLES[:500] + [replace(sample, wall=sample.wall - 3600) for sample in SAMPLES[500:]]
    record(path, stepped)
    assert list(Recording(path).samples(stepped[700].time)) == stepped[700:]


def test_starting_late_writes_the_history_and_may_be_done_again(tmp_path):
    recorder = Recorder(keep_seconds=600)
    for name, start in (("first", 0), ("second", 200)):
        feed(recorder, SAMPLES[start : start + 100])
        recorder.start(tmp_path / name)
        feed(recorder, SAMPLES[start + 100 : start + 200])
        recorder.stop()
    assert (read(tmp_path / "first"), read(tmp_path / "second")) == (SAMPLES[:200], SAMPLES[:400])


def test_the_history_keeps_the_newest_and_seeks():
    recorder = Recorder(keep_seconds=60)
    assert list(recorder.history.samples()) == []
    feed(recorder, SAMPLES)
    first, last = recorder.history.span()
    assert last == SAMPLES[-1].time
    assert 60 <= last - first <= 70
    for since in (first, last - 33.3, last - 1):
        assert list(recorder.history.samples(since)) == [s for s in SAMPLES if s.time >= since]


def test_the_history_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(history, "KEPT_BYTES", 30_000)
    recorder = Recorder(keep_seconds=9999)
    feed(recorder, SAMPLES)
    assert recorder.history.span()[0] > START + 250


def test_a_history_stream_follows_new_samples_and_tells_when_it_fell_behind():
    recorder = Recorder(keep_seconds=60)
    feed(recorder, SAMPLES[:10])
    prompt, paused = recorder.history.samples(), recorder.history.samples()
    assert next(prompt) == next(paused) == SAMPLES[0]
    feed(recorder, SAMPLES[10:100])
    assert list(prompt) == SAMPLES[1:100]
    feed(recorder, SAMPLES[100:])
    rest = list(paused)
    assert (rest[:9], rest[9].source, rest[-1]) == (SAMPLES[1:10], GAP_SOURCE, SAMPLES[-1])


def test_the_history_can_be_read_while_another_thread_adds():
    recorder = Recorder(keep_seconds=600)
    adder = threading.Thread(target=feed, args=(recorder, SAMPLES))
    adder.start()
    while (seen := list(recorder.history.samples())) != SAMPLES:
        assert seen == SAMPLES[: len(seen)]
    adder.join()


@pytest.mark.parametrize("cap", [4000, 50_000])
def test_it_stops_cleanly_at_the_cap(path, cap):
    recorder = record(path, SAMPLES, max_bytes=cap)
    assert (recorder.capped, recorder.problem) == (True, None)
    assert cap / 2 < path.stat().st_size <= cap
    assert read(path) == SAMPLES[: len(read(path))]


def test_a_full_disk_is_reported_and_nothing_is_lost_when_it_recovers(path):
    program = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, -1))
r = Recorder(); r.start(path); feed(r, SAMPLES)
assert "File too large" in wait_for(lambda: r.problem)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
wait_for(lambda: not r.problem)
r.stop()
"""
    assert python(program, path).wait() == 0
    assert read(path) == SAMPLES


def test_a_disk_that_stays_full():
    assert "No space left" in record("/dev/full", SAMPLES).problem


@pytest.fixture
def pipe(tmp_path, monkeypatch):
    """A pipe that is not read stands in for a hung disk."""
    monkeypatch.setattr(output, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(output, "QUEUE_BYTES", 50_000)
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        os.set_blocking(reader.fileno(), True)
        yield tmp_path / "pipe", reader


def test_a_hung_disk_holds_up_neither_samples_nor_stopping(pipe, monkeypatch):
    monkeypatch.setattr(output, "QUEUE_BYTES", 999_999)
    assert "does not answer" in record(pipe[0], SAMPLES).problem


def test_a_disk_that_hangs_on_opening(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "PATIENCE_SECONDS", 0.1)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(PerfmonError, match="did not answer"):
        Recorder().start(tmp_path / "pipe")


def test_what_a_hung_disk_missed_becomes_a_gap(pipe, path):
    recorder = Recorder()
    recorder.start(pipe[0])
    feed(recorder, SAMPLES)
    wait_for(lambda: "does not answer" in recorder.problem)
    copier = threading.Thread(target=lambda: path.write_bytes(pipe[1].read()))
    copier.start()
    recorder.stop()
    copier.join()
    assert "lacks" in recorder.problem
    written = read(path)
    assert GAP_SOURCE in {sample.source for sample in written}
    assert written[-100:] == SAMPLES[-100:]


def test_odd_samples_cost_only_themselves(path):
    def run(command):
        return Sample("n", "run", START, START, RunResult(command, 0, 1.0, 1.0, 0.0))

    record(path, [run(os.fsdecode(b"caf\xe9")), run(object()), run("x " * (5 << 20)), run("a --token b")])
    latin, unfit, huge, secret = read(path)
    assert (latin.reading.command, secret.reading.command) == ("caf?", "a --token ***")
    assert unfit.source == huge.source == GAP_SOURCE
