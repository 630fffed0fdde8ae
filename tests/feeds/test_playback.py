import asyncio

import pytest

from perfmon.feeds.playback import Playback
from perfmon.feeds.player import Player
from perfmon.recording.reader import Recording
from tests.rigs.rounds import member
from tests.rigs.screens import Stored, session_at
from tests.rigs.standard_node import START, SimulatedNode, write_recording


@pytest.fixture(scope="module")
def source():
    node = SimulatedNode(
        gpus=2, cores=16, workers=2, starved=lambda s, trainer: trainer and (100 <= s < 130 or s >= 400)
    )
    return Stored(node.samples(900))


def test_a_seek_gives_the_figures_that_playing_there_would(source):
    played = Player(source)
    played.advance(START + 850)
    (expected,) = played.monitor.snapshot().nodes
    (node,) = session_at(source, 850).frame().snapshot.nodes
    assert (node.gpus, node.host, node.processes) == (expected.gpus, expected.host, expected.processes)
    (finding,), (wanted,) = node.findings, expected.findings
    assert (finding.cause, finding.suggested_workers) == (wanted.cause, wanted.suggested_workers)
    assert finding.duration_seconds == pytest.approx(wanted.duration_seconds, abs=2)
    assert finding.lost_seconds == pytest.approx(wanted.lost_seconds, rel=0.02)


def test_jumps_visit_each_stall_and_steps_each_interval(source):
    playback = session_at(source, 0).playback
    landings = []
    while playback.jump(forward=True):
        landings.append(round(playback.position - START))
        assert playback.monitor.findings
    assert landings == pytest.approx([103, 403], abs=2)
    assert playback.jump(forward=False) and not playback.jump(forward=False)
    here = playback.monitor.now
    for forward in (True, True, False):
        playback.step(forward)
    assert playback.paused and playback.monitor.now == here + 1


def test_speeds_run_from_a_quarter_to_64(source):
    playback = Playback(source, speed=3)
    for steps, last in ((1, 64), (-1, 0.25)):
        for _ in range(12):
            playback.change_speed(steps)
        assert playback.speed == last


def test_a_loop_starts_again():
    async def times():
        playback, seen = Playback(Stored(SimulatedNode(gpus=1).samples(5)), speed=64), asyncio.Queue()
        playback.looping, playback.on_frame = True, lambda: seen.put_nowait(playback.monitor.now - START)
        playing = asyncio.create_task(playback.run())
        while await seen.get() < 4:
            pass
        while (again := await seen.get()) == 4:
            pass
        playing.cancel()
        return again

    assert asyncio.run(asyncio.wait_for(times(), 30)) == 0


def test_a_growing_file_is_followed(tmp_path):
    rounds = list(SimulatedNode(gpus=1).rounds(12))
    path = write_recording(tmp_path / "run", rounds[:8])
    player = Player(Recording(path))
    player.advance(START + 99)
    assert player.next_time is None
    with open(path, "ab") as file:
        file.write(member([sample for samples in rounds[8:] for sample in samples]))
    assert player.advance(START + 99) and player.monitor.now == START + 11
