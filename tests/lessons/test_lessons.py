import gzip
import re

import pytest

from perfmon import replay
from perfmon.lessons.captions import captions_beside
from perfmon.lessons.catalogue import lessons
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
    "evaluation": "periodic-pause",
    "unused-gpu": "unused-device",
}


@pytest.mark.parametrize("name", lessons())
@synchronous
async def test_a_lesson_shows_what_it_teaches(name):
    path = lessons()[name]
    recording, captions = Recording(path), captions_beside(path)
    first, last = recording.span()
    session = session_at(recording, 4, captions=captions)
    async with dashboard(session, (80, 24)) as user:
        assert name == "rdu-small-model" or "HEALTHY" in user.text
        assert captions.title in user.text
        screen = await user.press("end")
    causes = [finding.cause for finding in session.frame().node.findings[:1]]
    assert causes == list(filter(None, [TAUGHT.get(name, name)]))
    assert "SIMULATED" in screen and captions.simulated and len(captions.timed) >= 3
    assert all(start < last - first and len(words) <= 150 for start, words in captions.timed)
    assert not re.search(rb'"/(?!XRDU|job/|usr/lib/python3)', gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("name", lessons())
@synchronous
async def test_what_a_caption_quotes_is_on_the_screen_at_80x24(name):
    path = lessons()[name]
    captions = captions_beside(path)
    for start, words in captions.timed:
        async with dashboard(session_at(Recording(path), start + 3, captions=captions), (80, 24)) as user:
            screen = " ".join(user.text.replace("▌", "").split())
        assert words in screen
        for quoted in re.findall(r"(?<!\w)'(.+?)'(?!\w)", words):
            assert quoted in screen.replace(words, ""), (start, user.text)


def test_no_more_processes_are_advised_for_a_pool_of_threads_than_there_are_cores():
    *_, last = replay(lessons()["loader-threads"])
    (finding,) = last.nodes[0].findings
    assert "4 threads" in " ".join(finding.evidence) and "num_workers=2" in finding.advice


def test_there_are_enough_and_they_are_small():
    assert len(lessons()) >= 18 and sum(path.stat().st_size for path in lessons().values()) < 2e6


def test_demo_lists_them_and_refuses_an_unknown_one():
    listed = perfmon("demo").stdout
    assert all(name in listed for name in lessons()) and "straggler" in refusal("demo", "nonsense")


def test_demo_asks_which_and_plays_it():
    with Terminal([*PERFMON, "demo", "--speed", 16]) as terminal:
        terminal.wait_for("Which one")
        terminal.press("\r")
        terminal.wait_for("STALL", "too few workers", "SIMULATED")
