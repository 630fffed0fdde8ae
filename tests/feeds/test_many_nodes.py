"""More nodes than the viewer keeps a whole history of."""

import asyncio
import resource

import pytest
from msgspec.structs import replace

from perfmon.collectors.base import Settings
from perfmon.feeds.links import Links
from perfmon.feeds.many_nodes import Overview
from perfmon.feeds.playback import NO_REWINDING, LivePlayback
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.recording.recorder import Recorder
from perfmon.ui.panels.nodes import node_listing
from tests.rigs.commands import refusal
from tests.rigs.large_job import HANG, SLOW, STARVED, LargeJob, node_name

NODES = 6


@pytest.fixture
def many(monkeypatch):
    """Six count as many, and as thousands of ranks."""
    monkeypatch.setattr("perfmon.monitor.MANY_NODES", 4)
    monkeypatch.setattr("perfmon.diagnosis.rules.hang_reasons.MOST_ALIKE_RANKS", 3)


def story(fault, healthy_rounds=25, nodes=NODES):
    job = LargeJob(nodes, interval=2)
    return [list(job.next_samples(each)) for each in [None] * healthy_rounds + [fault] * 14]


def findings_by_round(rounds):
    monitor, seen = Monitor(charts=True), []
    for samples in rounds:
        for sample in samples:
            monitor.add(sample)
        seen.append([finding for node in monitor.snapshot().nodes for finding in node.findings])
    return seen


@pytest.mark.parametrize(
    ("fault", "seconds", "words"),
    [
        (SLOW, 10, "GPU 3 on simulated0005 holds up 47 others"),
        (HANG, 26, "The job is hung: rank 35 (GPU 3 on simulated0005) is stuck, and 47 others must wait"),
        (STARVED, 10, "too few workers"),
    ],
)
def test_a_thin_history_gives_the_findings_of_a_whole_one(request, fault, seconds, words):
    rounds = story(fault)
    whole = findings_by_round(rounds)
    request.getfixturevalue("many")
    thin = findings_by_round(rounds)
    assert thin == whole
    assert not any(thin[:25])
    assert words in thin[24 + seconds // 2][0].summary


def test_what_was_judged_on_a_thread_replays_to_the_same_verdicts(many, tmp_path):
    rounds, recorder = story(HANG, healthy_rounds=4), Recorder(3600)
    recorder.start(tmp_path / "job.jsonl.gz")
    live = []

    async def feed(sink):
        for number, samples in enumerate(rounds):
            for sample in samples:
                sink(sample)
            while number % 3 != 1 and playback.position < samples[-1].time:  # the others' ticks are overtaken
                await asyncio.sleep(0.001)
        return "it ended"

    playback = LivePlayback(feed, recorder)
    playback.on_present.append(lambda monitor: live.append(monitor.snapshot()))
    assert asyncio.run(playback.run()) == "it ended"
    recorder.stop()
    monitor = Monitor()
    replayed = [
        monitor.snapshot() for each in Recording(tmp_path / "job.jsonl.gz").samples() if monitor.add(each)
    ]
    assert replayed == live and len(live) < len(rounds)
    assert [episode.cause for episode in playback.episodes if episode.open] == ["hang"]

    shown = playback.snapshot(node_name(5), False)
    assert [node.name for node in shown.nodes if node.processes] == [node_name(5)]
    playback.toggle_pause()
    playback.seek(0.0)
    assert playback.following and playback.notice[1] == NO_REWINDING


def test_a_recording_that_is_begun_late_has_no_hole(many, tmp_path):
    rounds, recorder = story(None, healthy_rounds=0, nodes=6)[:6], Recorder(3600)

    async def feed(sink):
        for number, samples in enumerate(rounds):
            if number == 4:
                recorder.start(tmp_path / "job.jsonl.gz")
            for sample in samples:
                sink(sample)
            while playback.position < samples[-1].time:
                await asyncio.sleep(0.001)

    playback = LivePlayback(feed, recorder)
    asyncio.run(playback.run())
    recorder.stop()
    assert list(Recording(tmp_path / "job.jsonl.gz").samples()) == rounds[4] + rounds[5]


@pytest.mark.parametrize("fault", [SLOW, HANG, "silent"])
def test_the_view_of_all_nodes_is_reused_only_while_nothing_is_amiss(fault):
    monitor, overview, reused = Monitor(), Overview(), 0
    overview.want(node_name(0), False)
    for number, samples in enumerate(story(fault, healthy_rounds=8, nodes=3)[:15]):
        for sample in samples:
            if not (fault == "silent" and number >= 8 and sample.node == node_name(2)):
                monitor.add(sample)
        overview.update(monitor)
        shown, true = overview.snapshot, monitor.snapshot(processes_of=node_name(0), ranks=False)
        assert [node.verdict.state for node in shown.nodes] == [node.verdict.state for node in true.nodes]
        assert shown.nodes[0] == true.nodes[0]
        reused += shown != true
    assert reused and shown == true and true.nodes[2].verdict.state != "healthy"


@pytest.mark.parametrize(
    ("nodes", "asked", "interval"), [(512, 1, 1), (1024, 1, 2), (1024, 5, 5), (200, 0.2, 1)]
)
def test_many_nodes_are_read_less_often(nodes, asked, interval):
    settings = Settings(asked)
    Links(map(node_name, range(nodes)), settings, lambda sample: None)
    assert settings.interval == interval


@pytest.mark.parametrize(("width", "height"), [(78, 17), (196, 42)])
def test_the_grid_shows_every_node_and_the_odd_one_leads_the_list(width, height):
    monitor = Monitor()
    for samples in story(SLOW, healthy_rounds=4, nodes=3)[:8]:
        for sample in samples:
            monitor.add(sample)
    waiting, _, slow = monitor.snapshot().nodes
    nodes = [replace(slow if n == 700 else waiting, name=node_name(n)) for n in range(1024)]
    listing = node_listing(nodes, width, None, height=height)
    *grid, key, _ = ["".join(words for words, _ in line) for line in listing.heading]
    assert len(listing.heading) <= height // 2 + 1 and all(len(line) <= width for line in grid)
    assert "".join(grid).count("X") == 1 and "X 1 stall" in key and "1023 waiting" in key
    assert next(line for line in grid if "X" in line).split()[0] <= node_name(700)
    assert listing.targets[0].name == node_name(700) and len(listing.rows) == 1024


def test_more_hosts_than_files_may_be_open_are_refused_before_any_is_tried(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))

    line = refusal("--once", "--hosts", "gpu[1-1024]", preexec_fn=limit, environment={"PATH": str(tmp_path)})
    assert "1024 hosts need 3172 open files, and your limit is 512" in line
