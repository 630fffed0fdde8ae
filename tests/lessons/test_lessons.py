import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.cli.demo import lessons
from perfmon.errors import PerfmonError
from perfmon.lessons.captions import captions_beside, parse_captions
from perfmon.recording.reader import Recording
from tests.rigs.commands import perfmon, refusal
from tests.rigs.screens import dashboard, session_at, synchronous
from tests.rigs.terminal import Terminal
from tests.rigs.workloads import PERFMON

TAUGHT = {
    "healthy": None,
    "rdu-loader": "too-few-workers",
    "rdu-small-model": "little-device-work",
    "slow-loop": "main-process",
}
CLEAN = "title: A run\n0:05 Look left.\n1:00 Now look right, and up.\n"


@pytest.mark.parametrize("name", lessons())
@synchronous
async def test_a_lesson_shows_what_it_teaches(name):
    path = lessons()[name]
    recording, captions = Recording(path), captions_beside(path)
    first, last = recording.span()
    session = session_at(recording, 6, captions=captions)
    async with dashboard(session, (80, 24)) as user:
        assert name == "rdu-small-model" or "HEALTHY" in user.text
        screen = await user.press("end")
    causes = [finding.cause for finding in session.frame().node.findings[:1]]
    assert causes == list(filter(None, [TAUGHT.get(name, name)]))
    assert "SIMULATED" in screen and captions.simulated and len(captions.timed) >= 3
    assert all(start < last - first and len(words) <= 150 for start, words in captions.timed)
    assert b'"/' not in gzip.decompress(path.read_bytes()).replace(b'"/XRDU', b"")


def test_there_are_enough_and_they_are_small():
    assert len(lessons()) >= 8 and sum(path.stat().st_size for path in lessons().values()) < 2e6


def test_demo_lists_them_and_refuses_an_unknown_one():
    listed = perfmon("demo").stdout
    assert all(name in listed for name in lessons()) and "straggler" in refusal("demo", "nonsense")


def test_demo_asks_which_and_plays_it():
    with Terminal([*PERFMON, "demo", "--speed", 16]) as terminal:
        terminal.wait_for("Which one")
        terminal.press("\r")
        terminal.wait_for("STALL", "too few workers", "SIMULATED")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n\r\n"),
        "\ufeff" + CLEAN,
        "A run\n# a remark\n60\tNow look right,\n  and up.\n5s - Look left.\n",
        'Title: A run;\n00:00:05;Look left.\n00:01:00;"Now look right, and up."\n;\n',
    ],
)
def test_captions_as_people_save_them(tmp_path, saved):
    (tmp_path / "run.captions").write_bytes(saved.encode())
    captions = captions_beside(tmp_path / "run.jsonl.gz")
    assert captions == parse_captions(CLEAN) and (captions.at(1), captions.at(30)) == (None, "Look left.")


@pytest.mark.parametrize(
    ("content", "why"), [(CLEAN.encode("utf-16"), "UTF-8"), (b"x" * 300_000, "larger"), (b"Hello\n", "0:10")]
)
def test_unusable_captions_say_why(tmp_path, content, why):
    (tmp_path / "run.captions").write_bytes(content)
    with pytest.raises(PerfmonError, match=why):
        captions_beside(tmp_path / "run.jsonl.gz")


@given(st.text("0123456789:.hms ab\n\t;", max_size=80))
def test_captions_come_in_order(typed):
    starts = [start for start, _ in parse_captions(typed).timed]
    assert starts == sorted(starts)
