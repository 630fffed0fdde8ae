"""The tile collector against a stand-in that holds back its output in a pipe."""

import asyncio
import os

import pytest

from perfmon.collectors.base import Absent, LatestReadings, Settings
from perfmon.collectors.sambanova.sntilestat import SntilestatCollector
from perfmon.samples.devices import Tile
from tests.rigs.live_collectors import live
from tests.rigs.vendor_tools import SimTiles, install

TOOL = "sntilestat"
COMMAND = 'python train.py --config {"a": 1} ' + "--long-option " * 30 + "end"


@pytest.fixture
def tools(tmp_path):
    return install(tmp_path, TOOL)


@pytest.mark.parametrize("json", ["stdout", "stderr", "refused", "no-tiles"])
def test_tiles_arrive_whole_in_every_form(tools, json):
    tools.configure(TOOL, json=json, rdus=8, tiles_per_rdu=8)
    sim = SimTiles(range(8, 12), tools.folder, pload=0.1, aload=0.02)
    sim.set_owner(os.getpid(), "alice", COMMAND)
    sim.launch(600)
    with live(tools.environment, [TOOL]) as run:
        first, second = run.reading(TOOL), run.reading(TOOL)
        notes = run.notes[TOOL]
    assert first == second
    assert (len(first.tiles), first.seconds) == (64, 1)
    assert first.tiles[8] == Tile("/XRDU_0/RDU_1/TILE_0", 0, 88, 10, 2, 0, 0, os.getpid(), "alice", COMMAND)
    assert first.tiles[63] == Tile("/XRDU_3/RDU_1/TILE_7", 100, 0, 0, 0, 0, 0)
    assert first.platform == (None if json == "refused" else "Simulated DataScale")
    assert len(tools.calls(TOOL)) == (1 if json.startswith("std") else 2)
    assert ("table" in notes["found"]) == bool(notes["not_understood"]) == (not json.startswith("std"))


def test_the_table_does_not_wait_for_the_next_header(tools):
    """The tool prints one interval and then nothing, so only its last row can have ended the reading."""
    rows = "".join(f"/XRDU_0/RDU_0/TILE_{tile} 100.0 0.0 0.0 0.0 0.0 0.0\n" for tile in range(4))
    (tools.folder / TOOL).write_text(f"#!/bin/sh\nprintf '{rows}'\nexec sleep 100\n")
    with live(tools.environment, [TOOL]) as run:
        assert len(run.sample(TOOL, lambda sample: True).reading.tiles) == 4


def test_a_tool_that_runs_out_of_intervals_is_restarted_with_no_gap(tools):
    tools.configure(TOOL, max_count=1)
    with live(tools.environment, [TOOL]) as run:
        assert [run.sample(TOOL, lambda sample: True).status for _ in range(2)] == ["ok", "ok"]
    assert all("--json" in call["arguments"] for call in tools.calls(TOOL))


def test_a_failure_at_the_start_does_not_rule_out_json(tools):
    tools.configure(TOOL, fault="error")
    with live(tools.environment, [TOOL]) as run:
        run.message(TOOL, "failed")
        tools.configure(TOOL)
        assert run.reading(TOOL).platform == "Simulated DataScale"


@pytest.mark.parametrize(("interval", "seconds"), [(0.5, 1), (2.5, 2)])
def test_it_is_found_in_the_vendors_folder_and_given_whole_seconds(tools, monkeypatch, interval, seconds):
    async def read(folder):
        collector = SntilestatCollector(Settings(interval), LatestReadings(), str(folder))
        try:
            return await collector.read()
        finally:
            collector.close()

    monkeypatch.setenv("PATH", "/nonexistent")
    assert asyncio.run(read(tools.folder))[0].seconds == seconds
    assert [call["arguments"][:2] for call in tools.calls(TOOL)] == [["-i", str(seconds)]]
    with pytest.raises(Absent, match="no sntilestat on PATH or in /nowhere"):
        asyncio.run(read("/nowhere"))
