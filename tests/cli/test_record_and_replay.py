import gzip
import json
import signal
import subprocess
import sys
import time

import pytest

from perfmon.recording import lines
from perfmon.recording.reader import Recording
from tests.rigs.commands import perfmon, python, refusal, started
from tests.rigs.standard_node import SimulatedNode, write_recording
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import PERFMON


def snapshots(*arguments):
    return [json.loads(line) for line in perfmon("replay", "--json", *arguments).stdout.splitlines()]


def ticks(path):
    return gzip.decompress(path.read_bytes()).count(b'"kind":"tick"') if path.exists() else 0


@pytest.fixture
def recording(tmp_path):
    node = SimulatedNode(
        gpus=2, cores=16, workers=2, starved=lambda second, trainer: second >= 20 and trainer
    )
    return write_recording(tmp_path / "run.jsonl.gz", node.rounds(40))


def test_live_and_replay_give_identical_snapshots(job, tmp_path):
    job.stall()
    path = tmp_path / "run.jsonl.gz"
    live = perfmon(
        "--json", "--duration", 7, "--record", path, environment=job.environment
    ).stdout.splitlines()
    assert json.loads(live[-1])["nodes"][0]["findings"]
    assert snapshots(path)[1 : len(live) + 1] == [json.loads(line) for line in live]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_closes_the_recording_whole(tmp_path, number):
    path = tmp_path / "run.jsonl.gz"
    with started([*PERFMON, "record", path, "-i", 0.2], stderr=subprocess.PIPE) as process:
        written = wait_for(lambda: ticks(path))
        wait_for(lambda: time.time() > Recording(path).span()[1] + 1)
        sent = time.time()
        process.send_signal(number)
        assert process.communicate(timeout=30)[1] == "" and process.returncode == 0
    assert ticks(path) > written and Recording(path).span()[1] > sent - 0.9


def test_the_recorder_never_loads_the_screen_or_the_diagnosis(tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "perfmon",
        "record",
        tmp_path / "run",
        "--duration",
        "0.3",
    ]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "perfmon.recording" in imports
    assert not [name for name in ("textual", "rich", "plotext", "perfmon.diagnosis") if name in imports]


def test_a_recording_is_private_keeps_no_secret_and_is_never_overwritten(tmp_path):
    path = tmp_path / "run.jsonl.gz"
    with python(
        "import time; time.sleep(99)", "--api-key", "two words hunter2", environment={"HIDDEN": "swordfish"}
    ) as target:
        perfmon("record", path, "--duration", 0.5, "--pid", target.pid)
    text = gzip.decompress(before := path.read_bytes())
    assert b"--api-key" in text and b"hunter2" not in text and b"swordfish" not in text
    assert path.stat().st_mode & 0o777 == 0o600
    assert "exists" in refusal("record", path) and path.read_bytes() == before
    perfmon("record", path, "--duration", 0.2, "--overwrite")
    assert path.read_bytes() != before


def test_max_size_stops_cleanly(tmp_path):
    path = tmp_path / "run.jsonl.gz"
    assert "cap" in perfmon("record", path, "-i", 0.2, "--max-size", "4kB").stderr
    assert path.stat().st_size <= 4000 and snapshots(path)


def test_a_full_disk_is_reported():
    assert "No space" in perfmon("record", "/dev/full", "--overwrite", "--duration", 1, status=1).stderr


@pytest.mark.parametrize("start", ["30", "30s", "0:30", "0.5m", "2027-01-15T08:00:30Z"])
def test_start(recording, start):
    played = snapshots(recording, "--start", start)
    assert len(played) == 10 and played[0]["nodes"][0]["findings"][0]["cause"] == "too-few-workers"


def test_a_start_outside_the_recording_says_how_long_it_is(recording):
    assert "lasts 0:39" in perfmon("replay", recording, "--start", "5m", status=2).stderr


def test_a_pipe_gets_the_last_snapshot_as_text(recording):
    assert "cause: too-few-workers" in perfmon("replay", recording).stdout


def test_several_files_merge_into_one_job(tmp_path):
    paths = []
    for name, slow in (("n1", False), ("n2", True)):
        node = SimulatedNode(name, gpus=2, cores=16, workers=2, in_step=True, held_up=not slow)
        node.starved = lambda second, trainer, slow=slow: slow and trainer == 1
        paths.append(write_recording(tmp_path / name, node.rounds(20, start=1.8e9 + 0.4 * slow)))
    played = snapshots(*paths)
    first, second = played[-1]["nodes"]
    assert len(played) == 20 and first["findings"] == []
    straggler = second["findings"][0]
    assert straggler["summary"].startswith("GPU 1 on n2 holds up 3 others")
    assert {gpu["id"] for gpu in first["gpus"]} < set(straggler["waiting_devices"])


def test_damage_costs_one_block_and_is_told(recording):
    data = bytearray(recording.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8] = bytes(8)
    recording.write_bytes(data)
    result = perfmon("replay", "--json", recording)
    assert 32 <= len(result.stdout.splitlines()) <= 36 and "damaged" in result.stderr


@pytest.mark.parametrize("content", [b"", b"Dear diary\n", b"\x1f\x8b\x08" + bytes(range(256))])
def test_a_file_that_is_no_recording_gets_one_line(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert "file" in refusal("replay", tmp_path / "file")


def test_a_vendors_log_replays(fixtures):
    (node,) = snapshots(fixtures / "sntilestat/table.txt")[-1]["nodes"]
    assert node["tiles"][0]["id"] == "/XRDU_0/RDU_0/TILE_0" and node["host"]["cores"] is None


def test_the_sambanova_captures_get_their_verdicts(captures):
    def causes(name):
        return [
            finding["cause"]
            for finding in snapshots(captures / "sntilestat" / name)[-1]["nodes"][0]["findings"]
        ]

    assert causes("sn10_small-model_pasted.txt") == ["little-device-work"]
    assert causes("sn30_64-tiles_training.txt") == causes("sn30_64-tiles_idle.txt") == []


def test_the_frozen_version_1_recording_opens_whole(fixtures):
    path = fixtures / "recordings/version-1.jsonl.gz"
    samples = list(Recording(path).samples())
    written = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()[1:]]
    assert [json.loads(lines.encode(sample)) for sample in samples] == written
    assert snapshots(path)[-1]["nodes"][0]["findings"][0]["cause"] == "too-few-workers"


def test_an_absurd_figure_gets_one_line(recording):
    text = gzip.decompress(recording.read_bytes())
    recording.write_bytes(text.replace(b'"memory_used_bytes":', b'"memory_used_bytes":' + b"9" * 400))
    assert "too large" in refusal("replay", recording)


def test_a_job_that_cannot_be_followed_leaves_no_file(tmp_path):
    assert "scontrol" in refusal("record", tmp_path / "run", "--job", 7, environment={"PATH": "/nowhere"})
    assert not (tmp_path / "run").exists()
