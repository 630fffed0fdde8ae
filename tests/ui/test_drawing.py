"""What is on the screen. `UPDATE_SNAPSHOTS=1 pytest tests/ui` rewrites the snapshots."""

import os
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from perfmon.lessons.captions import Captions, captions_beside
from perfmon.lessons.catalogue import lessons
from perfmon.model.snapshot import DeviceState
from perfmon.recording.reader import Recording
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpu, Gpus
from perfmon.text import to_ascii
from perfmon.ui.lines import merged
from perfmon.ui.panels.devices import history_cell, state_cell
from perfmon.ui.panels.gpus import gpu_grid
from perfmon.ui.panels.processes import device_names
from tests.rigs.screen_sources import HOSTILE, source
from tests.rigs.screens import Stored, dashboard, session_at, synchronous
from tests.rigs.standard_node import START

SNAPSHOTS = Path(__file__).with_name("snapshots")
TOUR = [["1"], ["down", "enter"], ["2", "t"], ["down", "enter"], ["3"], ["4"], ["5"], ["?"]]
# What each lesson's captions tell the learner to read.
POINTED_AT = {
    "too-few-workers": r"waits +queued.*1 loader worker",
    "too-few-cores": r"queued.*loader workers",
    "slow-storage": r"read \d.* disk .*loader worker",
    "checkpoint": r"write \d",
    "straggler": r"SM +memory power",
    "rdu-loader": r"1 worker at .*exec idle",
    "rdu-small-model": r"exec pload aload.*Processes",
    "workers-blocked": r"disk asleep.*loader workers",
    "slow-loop": r"CPU waits.*python",
}


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *((name, (80, 24)) for name in ("gpus", "16-gpus", "64-tiles", "host", "cluster")),
        ("mixed", (200, 50)),
    ],
)
@synchronous
async def test_snapshots(name, size):
    path = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt"
    async with dashboard(session_at(source(name)), size) as user:
        drawn = user.text + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOTS.mkdir(exist_ok=True)
        path.write_text(drawn, encoding="utf-8")
    assert drawn == path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "device", "count"), [("16-gpus", "working|stalled", 16), ("64-tiles", "XRDU_./RDU_. +[▆·]", 8)]
)
@synchronous
async def test_the_verdict_every_device_and_the_cores_are_always_in_sight(name, device, count):
    async with dashboard(session_at(source(name))) as user:
        for size in [(80, 24), (100, 30), (132, 35), (200, 50)]:
            screen = await user.resize(*size)
            assert len(re.findall(device, screen)) == count, screen
            for words in ("STALL", "Try", "Timeline", "256 allowed cores", "NUMA 1"):
                assert words in screen


@pytest.mark.parametrize("name", POINTED_AT)
@synchronous
async def test_at_80x24_a_lesson_keeps_what_it_teaches(name):
    path = lessons()[name]
    session = session_at(Recording(path), 31, captions=captions_beside(path))
    async with dashboard(session, (80, 24)) as user:
        screen = user.text
    finding = session.frame().node.findings[0]
    words = " ".join(re.sub(r"▌|  for \d+ s$", "", screen, flags=re.MULTILINE).split())
    assert all(phrase in words for phrase in (finding.summary, *finding.evidence, finding.advice)), screen
    assert re.search(POINTED_AT[name], screen, re.DOTALL), screen
    assert re.search(r"Timeline.*\n 100%.*\n.*[⠁-⣿].*\n", screen), screen  # the chart has two rows or more


@synchronous
async def test_other_peoples_text_stays_text_in_every_view_at_every_size():
    session = session_at(source("hostile"), captions=Captions(HOSTILE, HOSTILE, ((0, HOSTILE),)))
    async with dashboard(session, (140, 40)) as user:
        assert "with '[red]'" in await user.press("slash", *"[red]", "enter")
        await user.press("escape")
        for keys in TOUR:
            assert (await user.press(*keys)).replace("\n", "").isprintable()
        await user.press("1")
        for size in [(1, 1), (20, 5), (47, 13), (200, 3)]:
            assert (await user.resize(*size)).replace("\n", "").isprintable()


@synchronous
async def test_every_glyph_of_ours_has_an_ascii_twin():
    async with dashboard(session_at(source("mixed")), (140, 36)) as user:
        glyphs = {glyph for keys in TOUR for glyph in await user.press(*keys)} - set("?\n")
    assert [glyph for glyph in glyphs if to_ascii(glyph) == "?"] == []


def test_a_mixed_node_never_has_two_gpu_0():
    gpus = Gpus((Gpu("n0", 0), Gpu("n1", 1), Gpu("a0", 0, vendor="amd"), Gpu("a1", 1, vendor="amd")))
    samples = [Sample("n", "any", START, START, each) for each in (gpus, Tick(1))]
    node = session_at(Stored(samples)).frame().node
    names = [device_names(node, ids) for ids in (["n0", "n1"], ["a0", "a1"], ["a0"], ["n0", "a0"])]
    assert names == ["GPU 0-1", "AMD GPU 0-1", "AMD 0", "2 devices"]
    first_row = "".join(words for words, _ in gpu_grid(node.gpus, None, 78, 2, None).rows[0].draw())
    assert re.match("GPU 0 .*AMD 0", first_row)


def test_a_stalled_device_is_red_only_where_it_was_idle():
    history = history_cell([100, 99, 40, 30], 4, DeviceState.STALLED)
    assert merged(history) == [("▆▆", "good-deep"), ("▃▃", "bad")]
    assert [state_cell(DeviceState.STALLED, percent)[0] for percent in (40, 96)] == ["stalled", "dipped"]


@synchronous
async def test_skip_idle_hides_free_devices():
    def let_go(sample):
        if not hasattr(sample.reading, "gpus"):
            return sample
        first, *rest = sample.reading.gpus
        idle = replace(first, processes=(), sm_percent=0, recent_sm_percent=(), memory_used_bytes=0)
        return replace(sample, reading=replace(sample.reading, gpus=(idle, *rest)))

    async with dashboard(session_at(Stored(list(map(let_go, source("gpus").samples()))))) as user:
        assert re.search(r"GPU 0 .* free", user.text)
        assert not re.search(r"GPU 0 .* free", await user.press("i"))
