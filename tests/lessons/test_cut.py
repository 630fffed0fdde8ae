import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import perfmon as api
from perfmon.api.replays import fold
from perfmon.errors import PerfmonError
from perfmon.feeds.part import Part, part_of
from perfmon.monitor import Monitor
from perfmon.recording.copy import write_recording
from perfmon.recording.reader import Recording
from perfmon.samples import LeadIn
from tests.rigs.commands import perfmon, refusal
from tests.rigs.screens import Stored, dashboard, session_at, synchronous
from tests.rigs.standard_node import START, SimulatedNode

FIXTURES = Path(__file__).parents[2] / "fixtures"
HANG = FIXTURES / "jobs" / "ranks-one-hangs.jsonl.gz"


def verdicts(source, start=None):
    monitor = Monitor()
    return {
        time: [(node.verdict, node.findings) for node in monitor.snapshot().nodes]
        for time in fold(source, monitor, start, print)
    }


def long_run(starved, seconds):
    return Stored(SimulatedNode(gpus=1, cores=8, workers=2, starved=starved).samples(seconds))


@pytest.mark.parametrize("name", ["jobs/ranks-one-hangs", "jobs/worker-hangs", "runs/checkpoint"])
def test_a_part_gives_the_verdicts_of_the_whole_from_its_first_moment(tmp_path, name):
    whole = Recording(FIXTURES / f"{name}.jsonl.gz")
    start = whole.span()[1] - 3
    write_recording(Part(whole, start, start + 60).samples(), tmp_path / "part")
    part = Recording(tmp_path / "part")
    assert verdicts(part) == verdicts(whole, start)
    assert all(nodes[0][1] for nodes in verdicts(part).values()) and 0 <= part.span()[0] - start <= 1.1


def test_the_lead_in_reaches_back_before_a_long_stall_and_no_further():
    whole = long_run(lambda second, trainer: second >= 260, 520)
    part = part_of(whole, "510", None)
    assert 40 < next(part.samples()).time - START < 70
    assert verdicts(part) == verdicts(whole, START + 510)


def test_a_part_of_a_part_keeps_one_lead_in():
    whole = Recording(HANG)
    twice = part_of(part_of(whole, "10", None), "15", "18")
    assert sum(isinstance(sample.reading, LeadIn) for sample in twice.samples()) == 1
    assert 2 <= len(verdicts(twice)) <= 4 and verdicts(twice).items() <= verdicts(whole).items()


def test_a_report_counts_only_the_part(tmp_path):
    write_recording(long_run(lambda second, trainer: 20 <= second < 60, 100).samples(), tmp_path / "run")
    stalled, after = (
        api.report(tmp_path / "run", start=30, end=50),
        api.report(tmp_path / "run", start="1:20"),
    )
    whole = api.report(tmp_path / "run")
    assert stalled.real_seconds == pytest.approx(20, abs=1.1) and after.findings == []
    assert stalled.findings[0].cause == "too-few-workers" and stalled.findings[0].duration_seconds <= 21
    assert stalled.findings[0].lost_seconds == pytest.approx(whole.findings[0].lost_seconds / 2, rel=0.15)
    assert stalled.working_share < whole.working_share < after.working_share


def test_the_commands_agree(tmp_path):
    part = tmp_path / "part.jsonl.gz"
    assert "wrote 0:0" in perfmon("cut", HANG, "-o", part, "--start", "25", "--end", "0:30").stderr
    assert part.stat().st_mode & 0o777 == 0o600
    direct = json.loads(perfmon("report", HANG, "--start", 25, "--end", 30, "--format", "json").stdout)
    assert direct["findings"][0]["cause"] == "hang" and direct == api.report(part)
    rows = perfmon("report", part, "--format", "csv").stdout.splitlines()
    assert len(rows) - 1 == len(list(api.replay(part))) == 5


@synchronous
async def test_a_part_opens_on_its_first_moment(tmp_path):
    write_recording(part_of(Recording(HANG), "28", None).samples(), tmp_path / "part")
    async with dashboard(session_at(Recording(tmp_path / "part"), 0), (80, 24)) as user:
        assert "is stuck" in user.text and " 0:00 " in await user.press("left")


def test_a_vendors_log_can_be_cut(tmp_path):
    log = FIXTURES / "nvidia-smi" / "query.csv"
    perfmon("cut", log, "-o", tmp_path / "part", "--start", 1)
    assert list(api.replay(tmp_path / "part")) == list(api.replay(log, start=1))


@pytest.mark.parametrize(
    ("start", "end", "why"),
    [("soon", None, "not a time"), ("10m", None, "outside"), ("9", "5", "not after"), (None, "x", "end: ")],
)
def test_impossible_times_say_why(start, end, why):
    with pytest.raises(PerfmonError, match=why):
        part_of(Recording(HANG), start, end)


def test_no_file_is_lost(tmp_path):
    kept = tmp_path / "kept"
    kept.write_bytes(HANG.read_bytes())
    assert "already exists" in refusal("cut", HANG, "-o", kept)
    assert "is an input" in refusal("cut", kept, "-o", kept, "--overwrite")

    def failing():
        yield replace(next(Recording(HANG).samples()), node="other")
        raise PerfmonError("damaged")

    with pytest.raises(PerfmonError):
        write_recording(failing(), kept)
    assert list(tmp_path.iterdir()) == [kept] and kept.read_bytes() == HANG.read_bytes()
