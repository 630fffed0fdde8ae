"""What the mouse does."""

import re

import pytest
from textual import events

from tests.rigs.screen_sources import source
from tests.rigs.screens import dashboard, session_at, synchronous
from tests.rigs.standard_node import START


@pytest.mark.parametrize(
    ("name", "size", "row", "opened"),
    [
        ("gpus", (140, 40), "│ GPU 5 ", "─ GPU 5 ─"),
        ("gpus", (140, 40), "10200 rank", "Process 10200"),
        ("16-gpus", (80, 24), " 13 ", "─ GPU 13 ─"),
        ("64-tiles", (80, 24), "XRDU_2/RDU_1", "─ XRDU_2/RDU_1 ─"),
        ("cluster", (80, 24), " n2 ", "SIMULATED  n2"),
    ],
)
@synchronous
async def test_a_click_chooses_a_row_and_another_opens_it(name, size, row, opened):
    async with dashboard(session_at(source(name)), size) as user:
        where = user.find(row)
        assert opened not in await user.click(where)
        assert opened in await user.click(where)


@synchronous
async def test_a_click_on_a_column_sorts_by_it():
    async with dashboard(session_at(source("gpus")), (140, 40)) as user:
        assert re.findall(r"│ GPU (\d)", await user.click("SM busy"))[0] == "2"
        assert re.findall(r"│ GPU (\d)", await user.click("SM busy"))[0] == "0"
        assert re.findall(r"(\d+) rank", user.text)[0] == "10200"
        assert re.findall(r"(\d+) rank", await user.click("PID"))[0] == "10000"


@synchronous
async def test_tabs_and_the_footers_keys_take_clicks():
    async with dashboard(session_at(source("gpus")), (140, 40)) as user:
        assert "Events" in await user.click("events")
        assert "Ranks" in await user.click("tab view")
        assert "Help" in await user.click("? help")


@synchronous
async def test_the_wheel_and_the_scroll_bar_move_a_long_list():
    async with dashboard(session_at(source("16-gpus")), (80, 24)) as user:
        await user.press("2", "N")
        x, y = user.find("10000 ")
        user.app.post_message(events.MouseScrollDown(None, x, y, 0, 0, 0, False, False, False))
        assert "10000 " not in await user.settle() and "PID" in user.text
        assert "11500 " in await user.click((79, 21))


@synchronous
async def test_a_click_on_the_timeline_or_the_scrubber_goes_to_that_moment():
    session = session_at(source("gpus"))
    async with dashboard(session, (200, 50)) as user:
        band = user.find("stall: straggler")[1]
        await user.click((user.text.splitlines()[band].index("━"), band - 1))
        assert session.playback.position == pytest.approx(START + 25, abs=1.5)
        await user.click((100, 48))
        await user.wait_for(" 0:19 ")


@synchronous
async def test_the_pointer_brings_up_a_figures_meaning():
    async with dashboard(session_at(source("gpus")), (200, 50)) as user:
        user.app.TOOLTIP_DELAY = 0.01
        for figure, meaning in (
            ("/700 W", "draw and limit"),
            ("stalled", "held, and kept waiting"),
            ("queued", "ready to run"),
            ("iowait 0%", "I/O outstanding"),
        ):
            await user.pilot.hover(offset=(0, 0))
            await user.settle()
            await user.pilot.hover(offset=user.find(figure))
            await user.wait_for(meaning)
