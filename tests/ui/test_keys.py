"""What the keys do."""

import asyncio
import re

import pytest
from textual.binding import Binding

from perfmon.feeds.playback import LivePlayback
from perfmon.lessons.captions import Captions
from perfmon.recording.recorder import Recorder
from perfmon.samples import Sample, Tick
from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import MpiSamples, Process, Processes, RankSamples
from perfmon.ui.app import PerfmonApp
from perfmon.ui.keys import KEYMAP
from perfmon.ui.session import Session
from tests.rigs.screen_sources import source
from tests.rigs.screens import Stored, dashboard, session_at, synchronous
from tests.rigs.standard_node import START

RELEASED_KEYS = """q Q ctrl+c f10 ctrl+z ctrl+l ? h f1 tab shift+tab 0 1 2 3 4 5 e up down pageup pagedown
enter escape backspace / f3 f4 o f6 P M N t f5 i a j r s g space left right shift+left shift+right < > comma
. home end - + = l [ ]"""


def test_every_released_key_is_bound_to_an_action():
    released = Binding.make_bindings([(",".join(RELEASED_KEYS.split()), "")])
    assert {each.key for each in released} <= {each.key for each in Binding.make_bindings(KEYMAP)}
    assert all(hasattr(PerfmonApp, f"action_{binding.action.partition('(')[0]}") for binding in KEYMAP)


@synchronous
async def test_the_help_and_the_palette_come_from_the_keymap():
    async with dashboard(session_at(source("host")), (200, 80)) as user:
        screen = await user.press("?")
        assert all(binding.tooltip in screen for binding in KEYMAP)
        assert all(f" {word} " in screen for word in ("history", "held", "stalled", "dipped"))
        assert "Events" in await user.press("3") and "Help" in await user.press("h")
        assert "Help" not in await user.press("escape")
        await user.press("ctrl+p", *"topol")
        await user.wait_for("Show the topology")
        await user.press("enter")
        await user.wait_for("Collectors")


@synchronous
async def test_filter_sort_and_workers():
    async with dashboard(session_at(source("gpus"))) as user:
        assert "10201" not in await user.press("2") and "10201" in await user.press("t")
        screen = await user.press("slash", *"1020", "enter", "N")
        assert re.findall(r"\b10\d\d\d\b", screen) == ["10200", "10201", "10202"]
        assert "none matches" in await user.press("slash", "q", "enter")
        assert "10700" in await user.press("escape")


@synchronous
async def test_details_open_and_escape_returns_to_the_chosen_row():
    async with dashboard(session_at(source("gpus")), (120, 50)) as user:
        screen = await user.press("down", "down", "down", "enter")
        assert all(words in screen for words in ("GPU 2", "1980 of 1980 MHz", "PID 10200", "roofline"))
        assert re.search("[⠁-⣿]{20}", screen)
        assert "─ GPU 3 ─" in await user.press("escape", "down", "enter")
        screen = await user.press("2", "down", "enter")
        assert "Process 10200" in screen and "waits for data" in screen and "PID 10201" in screen


@synchronous
async def test_the_overview_puts_the_worst_node_first_and_opens_it():
    async with dashboard(session_at(source("cluster"))) as user:
        assert "GPU 2 on n4 holds up 39 others" in user.text
        assert re.findall(r"│ (n\d) ", user.text)[:2] == ["n4", "n6"] and re.search(r"n6 .* stale", user.text)
        assert "Timeline of n4" in user.text and "Timeline of n6" in await user.press("down", "down")
        assert " n6 " in (await user.press("tab")).splitlines()[0]
        assert " n4 " in (await user.press("0", "enter")).splitlines()[0]
        assert "Nodes" in await user.press("escape")


@synchronous
async def test_the_odd_ones_lead_among_1024_ranks():
    ranks = tuple(Process(5000 + n, 1, 1, "a.out", "user", "a.out", rank=n) for n in range(1024))
    profile = MpiSamples(tuple(RankSamples(5000 + n, 100, 2 if n in (700, 701) else 70) for n in range(1024)))
    samples = [Sample("n", "any", START, START, each) for each in (Processes(9, ranks), profile, Tick(1))]
    async with dashboard(session_at(Stored(samples)), (80, 24)) as user:
        screen = await user.press("4")
        assert re.findall(r"^ +(\d+) n ", screen, re.MULTILINE)[:3] == ["700", "701", "0"]
        screen = await user.press("down", "pagedown", "pagedown", "pagedown")
        assert re.findall(r"^ +(\d+) n ", screen, re.MULTILINE)[-1] == "28"


@synchronous
async def test_a_key_switches_between_jobs():
    jobs = Jobs((Job("7", "first", pids=(10_000,)), Job("8", "second", pids=(10_200,))))
    samples = [Sample("simulated", "slurm", START, START, jobs), *source("16-gpus").samples()]
    async with dashboard(session_at(Stored(samples), 30)) as user:
        assert "HEALTHY" in user.text and "job 8" in await user.press("j")
        assert "STALL" in await user.press(*"....")


@synchronous
async def test_going_to_a_time_and_to_an_event():
    async with dashboard(session_at(source("gpus"))) as user:
        assert " 0:10 " in await user.press("g", *"10", "enter") and "HEALTHY" in user.text
        assert "soon" in await user.press("g", *"soon", "enter") and " 0:10 " in user.text
        screen = await user.press("e", "enter")
        assert "STALL" in screen and "Timeline" in screen


@synchronous
async def test_the_copy_key_gives_the_verdict_as_plain_text():
    session = session_at(source("gpus"))
    finding = session.frame().node.findings[0]
    async with dashboard(session, (60, 20)) as user:
        await user.press("c")
        where, *lines = user.app.clipboard.splitlines()
    assert re.fullmatch(r"perfmon on simulated at .*08:00:39.* \(simulated\)", where)
    assert lines[0] == f"STALL: {finding.summary}" and f"Advice: {finding.advice}" in lines
    assert [line[2:] for line in lines if line.startswith("- ")] == list(finding.evidence)


@synchronous
async def test_the_theme_is_remembered_and_an_unwritable_home_does_no_harm(monkeypatch):
    async def theme_at_start():
        async with dashboard(session_at(source("host"), 1), (80, 24)) as user:
            at_start = user.app.theme
            await user.press("T")
            assert user.app.theme != at_start
            return at_start

    assert [await theme_at_start(), await theme_at_start()] == ["terminal", "dark"]
    monkeypatch.setenv("XDG_CONFIG_HOME", "/dev/null/nowhere")
    assert await theme_at_start() == "terminal"


@synchronous
async def test_the_quiz_hides_the_verdict_in_every_view():
    session = session_at(source("gpus"), quizzing=True, captions=Captions(timed=((0, "a straggler"),)))
    async with dashboard(session) as user:
        for keys in (["c"], ["down", "enter"], ["2"], ["4"], ["3"]):
            assert not re.search("stall(ed|:| ━)|STALL|straggler|too.few|waiting|━", await user.press(*keys))
        assert "hidden until you have answered" in user.text and not user.app.clipboard
        assert " NO " in await user.press("a", "enter") and "only look busy" in user.text
        assert "STALL" in await user.press("escape")


@pytest.mark.parametrize(("cause", "mark"), [("straggler", "RIGHT"), ("too-few-workers", "PARTLY")])
@synchronous
async def test_a_click_answers_the_quiz(cause, mark):
    async with dashboard(session_at(source("gpus"), quizzing=True), (80, 24)) as user:
        await user.press("a")
        assert f" {mark} " in await user.click(cause)


@synchronous
async def test_the_previewed_node_stands_still_while_the_live_view_is_paused():
    is_paused, samples = asyncio.Event(), list(source("cluster").samples())

    async def feed(sink):
        for sample in samples:
            if sample.time >= START + 9:
                await is_paused.wait()
            sink(sample)

    session = Session(LivePlayback(feed, Recorder(3600)))
    playing = asyncio.create_task(session.playback.run())
    async with dashboard(session) as user:
        await user.wait_for("Timeline of")
        before = await user.press("space")
        is_paused.set()
        await playing
        later = await user.press("i")
    assert len({re.search("Timeline of.*?GPUs", text, re.DOTALL)[0] for text in (before, later)}) == 1
