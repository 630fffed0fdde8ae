"""Steps per second: the parsers, the model, and the collector on real processes."""

import asyncio
import os
import struct
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.collectors.base import LatestReadings, Settings
from perfmon.collectors.processes.table import ProcessTable
from perfmon.collectors.progress.collector import ProgressCollector
from perfmon.collectors.system import procfs
from perfmon.model.progress import Progress
from perfmon.parsers.progress import parse_bars, parse_last_event
from perfmon.samples.devices import Gpu, GpuProcess, Gpus
from perfmon.samples.job import Job
from perfmon.samples.processes import Processes
from perfmon.samples.progress import StepCount, StepSource
from tests.rigs.commands import python

BAR = " 12%|█▏        | 1200/50000 [04:52<3:18:22,  4.10it/s]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"\r{BAR.replace('1200', '1199')}\r{BAR}", [(1200, 50000, False)]),
        ("Epoch 3:  50%|#####     | 5/10 [00:12<00:12,  2.50s/it, v_num=1, loss=0.3]\x1b[A", [(5, 10, True)]),
        ("Epoch 0: |          | 77/? [00:12<00:00,  6.1it/s]", [(77, None, True)]),
        ("train loss 0.31: 1200it [04:52,  4.10it/s]", [(1200, None, False)]),
        ("\x1b[32m 1%\x1b[0m|▏| 3/300 [00:01<01:00,  3.00batch/s]", [(3, 300, False)]),
        ("\x1b[1m 120/500\x1b[0m \x1b[32m━━━━\x1b[0m\x1b[37m━━━━\x1b[0m 38s 100ms/step", [(120, 500, True)]),
        ("120/500 [======>.......] - ETA: 38s - loss: 0.3", [(120, 500, True)]),
        (f"Validation DataLoader 0:{BAR}", []),
        (f"Loading checkpoint shards:{BAR}", []),
        (f"Epochs:{BAR}", []),
        ("Map: 10%|█| 100/1000 [00:01<00:09, 99.00 examples/s]", []),
        ("model.bin: 10%|█| 1.00G/10.0G [00:01<00:09, 99.0MB/s]", []),
        ("step 12/100 loss 0.3", []),
    ],
)
def test_bars(text, expected):
    assert [(bar.step, bar.total, bar.of_epoch) for bar in parse_bars(text)] == expected


@given(st.text(), st.integers(0, len(BAR)), st.binary())
def test_a_tail_cut_anywhere_gives_no_wrong_step(noise, cut, data):
    parse_bars(noise)
    parse_last_event(data)
    assert {bar.step for bar in parse_bars(BAR[cut:]) + parse_bars(BAR[:cut])} <= {1200}


def event(wall_time, step_bytes):
    data = b"\x09" + struct.pack("<d", wall_time) + b"\x10" + step_bytes + b"\x2a\x03abc"
    return struct.pack("<Q", len(data)) + b"crc!" + data + b"crc!"


def test_the_furthest_event_counts_and_not_one_logged_by_the_epoch():
    assert parse_last_event(
        event(1.8e9, b"\xac\x02")[3:] + event(1.8e9, b"\xad\x02") + event(1.9e9, b"\x03")
    ) == (301, 1.8e9)


def fed(counts_at, seconds):
    progress = Progress()
    for second in range(0, seconds + 1, 2):
        progress.add(second, counts_at(second))
    return progress


def bar(count, total=10_000, key=0):
    return StepCount(1, StepSource.TQDM, key, int(count), total)


def loader(count, key=0):
    return StepCount(1, StepSource.LOADER, key, int(count))


@pytest.mark.parametrize("rate", [0.07, 0.77, 4.1, 250])
def test_slow_and_fast_steps(rate):
    assert fed(lambda t: [loader(rate * t)], 200).steps_per_second(200) == pytest.approx(rate, rel=0.05)


def test_the_bar_is_believed_before_the_loader_and_warns_of_the_time_limit():
    progress = fed(lambda t: [loader(16 * t), bar(4 * t)], 100)
    view = progress.view(100, Job("1", elapsed_seconds=1300, limit_seconds=3600))
    assert (view.source, view.steps_per_second, view.seconds_left, view.seconds_over_limit) == (
        "tqdm",
        4,
        2400,
        100,
    )
    assert progress.view(100, Job("1", elapsed_seconds=100, limit_seconds=3600)).seconds_over_limit is None


def test_a_pause_counts_while_it_lasts_and_start_up_does_not():
    assert fed(lambda t: [bar(5 * min(t, 34))], 40).steps_per_second(40) == 5 * 14 / 20
    assert fed(lambda t: [bar(5 * max(0, t - 30))], 40).steps_per_second(40) == 5


def test_a_bar_that_starts_again_is_an_epoch():
    view = fed(lambda t: [bar(5 * t % 33, 33)], 40).view(40, None)
    assert view.of_epoch and view.steps_per_second == 5


def test_a_validation_bar_does_not_take_over():
    progress = fed(lambda t: [bar(4 * min(t, 30)), *([bar(50 * (t - 30), 900, key=1)] if t > 30 else [])], 38)
    assert progress.view(38, None).step == 120 and progress.moved_at == 38


def test_a_job_that_stops_reads_zero_and_one_never_seen_to_move_is_unknown():
    stopped = fed(lambda t: [bar(4 * min(t, 20))], 40)
    assert (stopped.steps_per_second(40), stopped.still_seconds(40)) == (0, 20)
    stale = fed(lambda t: [bar(7)], 40)
    assert (stale.view(40, None), stale.still_seconds(40)) == (None, None)
    assert fed(lambda t: [bar(7), loader(7)], 40).still_seconds(40) == 40


def test_loaders_that_keep_restarting_give_no_rate():
    assert fed(lambda t: [loader(5 * (t % 10), key=t // 10)], 38).steps_per_second(38) is None


def counts_of(*pids):
    """One real reading, with each of these holding a GPU."""
    board = LatestReadings()
    family = [*pids, *(child for pid in pids for child in procfs.children(pid, all_threads=True))]
    board.post("nvml", Gpus((Gpu("a", 0, processes=tuple(map(GpuProcess, pids))),)))
    board.post("processes", Processes(0, ProcessTable().describe(dict.fromkeys(family, True), set(pids))))
    collector = ProgressCollector(Settings(), board)

    async def read():
        try:
            return await collector.read()
        finally:
            collector.close()

    return [count for reading in asyncio.run(read()) for count in reading.counts]


PRINTS_A_BAR = (
    f"import sys, time; sys.stderr.write({BAR!r}); sys.stderr.flush(); print(flush=True); time.sleep(60)"
)


def test_a_bar_is_read_from_a_file_unless_two_runs_share_it(tmp_path):
    with open(tmp_path / "out", "a") as log, python(PRINTS_A_BAR, stderr=log) as one:
        one.stdout.readline()
        assert [(count.count, count.total) for count in counts_of(one.pid)] == [(1200, 50000)]
        with python(PRINTS_A_BAR, stderr=log) as other:
            other.stdout.readline()
            assert counts_of(one.pid, other.pid) == []


def test_a_pipe_is_left_alone():
    with python(PRINTS_A_BAR, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        assert counts_of(job.pid) == []
        assert os.read(job.stderr.fileno(), 1000).decode() == BAR
        job.stderr.close()


def test_an_event_file_is_found_by_the_pid_in_its_name(tmp_path):
    folder = tmp_path / "lightning_logs/version_3"
    folder.mkdir(parents=True)
    with python("import time; print(flush=True); time.sleep(60)", cwd=tmp_path) as job:
        job.stdout.readline()
        (folder / "events.out.tfevents.1.node.1.0").write_bytes(event(1.7e9, b"\x63"))
        (folder / f"events.out.tfevents.2.node.{job.pid}.0").write_bytes(event(1.7e9, b"\x07"))
        assert [(count.source, count.count) for count in counts_of(job.pid)] == [("tensorboard", 7)]


TWO_LOADERS = """
import multiprocessing, time, torch
def logger():
    queue = multiprocessing.Queue()
    for _ in range(50): queue.put(0)
    return queue
before = logger()
training = iter(torch.utils.data.DataLoader(range(1000), num_workers=2))
for _ in range(30): next(training)
between = logger()
large = iter(torch.utils.data.DataLoader(range(10**6), 9000, num_workers=1, collate_fn=len))
for _ in range(5): next(large)
time.sleep(0.3)
print(flush=True)
time.sleep(60)
"""


def test_each_real_loader_is_counted_and_other_queues_are_not():
    pytest.importorskip("torch")
    with python(TWO_LOADERS) as job:
        job.stdout.readline()
        ahead = 2  # for each worker
        assert [count.count for count in counts_of(job.pid)] == [30 + 2 * ahead, 5 + ahead]
