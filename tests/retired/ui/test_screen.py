"""The first release's screen still draws what it drew."""

import asyncio
import re
import time
from pathlib import Path

import pyte
import pytest
from msgspec.structs import replace

from perfmon import text
from perfmon._retired.ui.app import Canvas, Dashboard
from perfmon._retired.ui.controls import Controls
from perfmon._retired.ui.display import Display
from perfmon._retired.ui.palette import LOOKS, count_colours, escape_code
from perfmon._retired.ui.patches import Patcher
from perfmon.feeds.playback import LivePlayback
from perfmon.lessons.captions import Captions, captions_beside
from perfmon.lessons.catalogue import lessons
from perfmon.model.snapshot import Finding
from perfmon.parsers.nvidia import MIG_NOTE
from perfmon.recording.reader import Recording
from perfmon.recording.recorder import Recorder
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpu, Gpus
from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import MpiSamples, Process, Processes, RankSamples
from perfmon.text import to_ascii
from perfmon.ui.lines import width_of
from perfmon.ui.panels.banner import finding_lines
from perfmon.ui.panels.processes import short_command
from perfmon.ui.panels.tiles import LEGEND
from perfmon.ui.printout import printout
from perfmon.ui.quiz import ANSWERS
from tests.retired.ui.screens import after, controls_at, text_of
from tests.rigs.screen_sources import HOSTILE, NODES, source
from tests.rigs.screens import Stored
from tests.rigs.standard_node import START

SNAPSHOTS = Path(__file__).with_name("snapshots")
TOUR = [[], ["0"], ["down", "enter"], ["2", "t"], ["2", "down", "enter"], ["3"], ["4"], ["5"], ["?"]]


@pytest.fixture(autouse=True)
def universal_time(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *((name, (80, 24)) for name in ("gpus", "16-gpus", "64-tiles", "host", "cluster")),
        ("gpus", (200, 50)),
        ("mixed", (200, 50)),
    ],
)
def test_snapshots(name, size):
    path = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt"
    drawn = after(controls_at(source(name)), size=size) + "\n"
    assert drawn == path.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [*NODES, "cluster"])
def test_every_view_fills_every_size_exactly_with_plain_text(name):
    sizes = [(w, h) for w in (1, 20, 47, 80, 101, 130, 200) for h in (1, 5, 13, 24, 31, 50)]
    controls = controls_at(source(name), captions=Captions("", HOSTILE, ((0, HOSTILE),)))
    for keys in TOUR:
        after(controls, "1", *keys)
        for width, height in sizes if controls.choices.view != "detail" else sizes[::5]:
            lines = controls.draw(width, height)
            assert [width_of(line) for line in lines] == [width] * height, (keys, width, height)
            assert all(words.isprintable() and style in LOOKS for line in lines for words, style in line)


@pytest.mark.parametrize("size", [(80, 24), (100, 30), (132, 35), (200, 50)])
def test_the_verdict_every_device_and_the_cores_are_always_in_sight(size):
    gpus, tiles = (after(controls_at(source(name)), size=size) for name in ("16-gpus", "64-tiles"))
    assert len(re.findall(r"working|stalled", gpus)) == 16
    assert len(set(re.findall(r"XRDU_\d/RDU_\d", tiles))) == 8
    for screen in (gpus, tiles):
        assert all(
            words in screen for words in ("STALL", "Try", "Timeline", "of 256 allowed cores", "NUMA 1")
        )


@pytest.mark.parametrize("name", ["gpus", "mixed", "cluster"])
def test_every_glyph_of_ours_has_an_ascii_twin(name):
    controls = controls_at(source(name))
    for keys in TOUR:
        for glyph in set(after(controls, "1", *keys, size=(200, 50))) - set("?\n"):
            assert re.fullmatch(r"[ ->@-~]", to_ascii(glyph)), glyph


def test_the_parts_of_a_tiles_bar_differ_in_ascii_too():
    glyphs = [to_ascii(words.split()[0]) for words, _ in LEGEND if not words.isascii()]
    assert len(set(glyphs)) == 4


def test_patches_leave_the_terminal_showing_what_was_drawn():
    screen = pyte.Screen(120, 40)
    stream, patcher = (
        pyte.Stream(screen),
        Patcher({name: escape_code(look, 256) for name, look in LOOKS.items()}),
    )
    controls = controls_at(source("mixed"), 18)
    for key in "..........2t.3.?1i..":
        controls.press(key)
        lines = controls.draw(120, 40)
        stream.feed(patcher.patch(lines))
        assert "\n".join(row.rstrip() for row in screen.display) == text_of(lines)
    assert patcher.patch(lines) == ""


def test_the_textual_app_takes_keys_and_paints_what_the_display_drew():
    async def screenshot():
        display = Display(controls_at(source("gpus")))
        app = Dashboard(display)
        async with app.run_test(size=(100, 30)) as pilot:
            await pilot.press("tab", "slash", "q", "enter")
            display.lines = display.controls.draw(100, 30)
            app.query_one(Canvas).refresh()
            await pilot.pause()
            return app.export_screenshot()

    assert "none&#160;matches" in asyncio.run(screenshot())


@pytest.mark.parametrize(
    ("environment", "colours"),
    [
        ({"TERM": "screen-256color"}, 256),
        ({"TERM": "xterm", "COLORTERM": "truecolor"}, 256),
        ({"TERM": "xterm-ghostty"}, 256),
        ({"TERM": "screen"}, 16),
        ({"TERM": "xterm-256color", "NO_COLOR": "1"}, 0),
    ],
)
def test_colours_by_terminal(environment, colours):
    assert count_colours(environment) == colours


@pytest.mark.parametrize("name", lessons())
def test_at_80x24_no_view_cuts_the_cause_or_the_advice_short(name):
    path = lessons()[name]
    controls = controls_at(Recording(path), captions=captions_beside(path))
    for key in "1234":
        words = " ".join(after(controls, key, size=(80, 24)).replace("▌", "").split())
        for finding in controls.frame.node.findings[: key != "3"]:
            assert finding.advice in words and finding.summary.split()[-1] in words


def test_a_banner_with_too_few_rows_shows_where_it_is_cut():
    finding = Finding(
        cause="host-stall", summary="idle", evidence=("a" * 20, "figures such as 15%"), advice="do it " * 12
    )
    _, evidence, first, second = text_of(finding_lines(finding, 40, 4)).splitlines()
    assert evidence.endswith("· figures such…") and "…" not in first + second
    assert text_of(finding_lines(finding, 40, 2)).endswith("…")


@pytest.mark.parametrize(
    ("command", "short"),
    [
        ("/opt/env/bin/python ../src/models/train.py --out a/b", "python train.py --out a/b"),
        (".venv/bin/python -u scripts/train.py", "python -u train.py"),
        ("train --data=/data/set https://host/set", "train --data=/data/set https://host/set"),
        ("[kworker/u8:2]", "[kworker/u8:2]"),
    ],
)
def test_short_commands(command, short):
    assert short_command(command) == short


def test_the_drivers_back_history_fills_the_start_of_the_charts():
    gpu = Gpu("a", 0, recent_sm_percent=(0,) * 6 + (100,) * 12 + (20,) * 12, recent_seconds=5.0)
    readings = [(0, Tick(1)), (1, Gpus((gpu,))), (1, Tick(1))]  # the driver answers in the second round
    controls = controls_at(Stored([Sample("n", "any", START + at, START, each) for at, each in readings]))
    trends = controls.frame.trends
    assert trends.activity["a"] == (100, 100, 20, 20)
    assert [point.lowest for point in trends.points] == pytest.approx([100, 100, 20, 20])


def test_a_click_opens_a_tab_and_a_drag_seeks_only_from_the_scrubber():
    controls = controls_at(source("gpus"), 0)
    controls.click(after(controls, size=(200, 50)).splitlines()[-1].index("events"), 49)
    controls.drag(100)
    assert controls.choices.view == "events" and controls.playback.position < START + 2
    controls.click(20, 48)
    controls.drag(100)
    assert controls.playback.position == pytest.approx(START + 19.5, abs=1)


def test_filter_sort_and_workers():
    controls = controls_at(source("gpus"))
    assert "10201" not in after(controls, "2") and "10201" in after(controls, "t")
    assert re.findall(r"\b10\d\d\d\b", after(controls, "/", *"1020", "enter", "N")) == [
        "10200",
        "10201",
        "10202",
    ]
    assert "10700" in after(controls, "escape")


def test_details():
    controls = controls_at(source("gpus"))
    screen = after(controls, "down", "down", "down", "enter", size=(120, 50))
    assert all(words in screen for words in ("GPU 2", "1980 of 1980 MHz", "PID 10200", "roofline"))
    assert re.search("[⠁-⣿]{20}", screen)
    screen = after(controls, "escape", "2", "down", "enter")
    assert "Process 10200" in screen and "waits for data" in screen and "PID 10201" in screen


def test_skip_idle_hides_free_devices():
    def let_go(sample):
        if not hasattr(sample.reading, "gpus"):
            return sample
        first, *rest = sample.reading.gpus
        idle = replace(first, processes=(), sm_percent=0, recent_sm_percent=(), memory_used_bytes=0)
        return replace(sample, reading=replace(sample.reading, gpus=(idle, *rest)))

    controls = controls_at(Stored(list(map(let_go, source("gpus").samples()))))
    assert re.search(r"GPU 0 .* free", after(controls)) and not re.search(
        r"GPU 0 .* free", after(controls, "i")
    )


def test_the_overview_puts_the_worst_node_first_and_opens_it():
    controls = controls_at(source("cluster"))
    screen = after(controls)
    assert "GPU 2 on n4 holds up 39 others" in screen
    assert re.findall(r"│ (n\d) ", screen)[:2] == ["n4", "n6"] and re.search(r"n6 .* stale", screen)
    assert "Timeline of n4" in screen and "Timeline of n6" in after(controls, "down", "down")
    assert " n6 " in after(controls, "tab").splitlines()[0] + " " and "n4" in after(controls, "0")
    assert re.search(r"n4.*Timeline", after(controls, "enter"), re.DOTALL) and "Nodes" in after(
        controls, "escape"
    )


def test_the_odd_ones_lead_among_1024_ranks():
    ranks = tuple(Process(5000 + n, 1, 1, "a.out", "user", "a.out", rank=n) for n in range(1024))
    profile = MpiSamples(tuple(RankSamples(5000 + n, 100, 2 if n in (700, 701) else 70) for n in range(1024)))
    samples = [
        Sample("n", "any", START, START, reading) for reading in (Processes(9, ranks), profile, Tick(1))
    ]
    screen = after(controls_at(Stored(samples)), "4", size=(80, 24))
    assert "MPI ranks 700-701 hold up 1022 others" in screen
    assert re.findall(r"^ +(\d+) n ", screen, re.MULTILINE)[:3] == ["700", "701", "0"]


def test_a_key_switches_between_jobs():
    jobs = Jobs((Job("7", "first", pids=(10_000,)), Job("8", "second", pids=(10_200,))))
    controls = controls_at(
        Stored([Sample("simulated", "slurm", START, START, jobs), *source("16-gpus").samples()]), 30
    )
    assert "HEALTHY" in after(controls) and "job 8" in after(controls, "j")
    assert "STALL" in after(controls, *"....")


@pytest.mark.parametrize(
    ("cause", "mark"), [("straggler", "RIGHT"), ("too-few-workers", "PARTLY"), ("healthy", "NO")]
)
def test_the_quiz_hides_the_verdict_until_a_cause_is_picked(cause, mark):
    controls = controls_at(source("gpus"), quiz=True, captions=Captions(timed=((0, "a straggler"),)))
    for keys in TOUR[:-1]:
        assert not re.search("stall(ed|:| ━)|STALL|straggler|too.few|waiting|━", after(controls, "1", *keys))
    answer = after(controls, "1", "a", *["down"] * list(ANSWERS).index(cause), "enter")
    assert f" {mark} " in answer and "only look busy" in answer
    assert "STALL" in after(controls, "escape")


def test_a_log_with_no_dates_shows_its_own_times_in_any_zone(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    readings = (Gpus((Gpu("a", 0, status="mig", note=MIG_NOTE),)), Tick(1))
    controls = controls_at(
        Stored([Sample("n", "any", at, at, each) for at in (3723, 3724) for each in readings])
    )
    screen, printed = after(controls, size=(80, 24)), printout(controls.frame.snapshot, 80, ascii_only=False)
    assert screen.splitlines()[0].endswith(" 01:02:04") and printed.splitlines()[0] == "perfmon  n  01:02:04"
    assert re.search(f"GPUs .*{MIG_NOTE}", screen)
    assert re.search("01:02:03$", after(controls, "g", *"1:02:03", "enter").splitlines()[0])


def test_wide_characters_take_two_cells():
    assert text.width("猫a─⣿") == 5 and to_ascii("猫é") == "???"


def test_the_previewed_node_stands_still_while_the_live_view_is_paused():
    screens = []

    async def feed(sink):
        for sample in source("cluster").samples():
            if sample.time >= START + 9 and not screens:
                screens.append(after(controls, " "))
            sink(sample)

    controls = Controls(LivePlayback(feed, Recorder(3600)))
    asyncio.run(controls.playback.run())
    before, later = (
        re.search("Timeline of.*?GPUs", text, re.DOTALL)[0] for text in (*screens, after(controls))
    )
    assert later == before
