"""A report's headline is the whole run's, and what went wrong on the way is always said."""

import html

import pytest

from perfmon.errors import PerfmonError
from perfmon.samples import NOTE_SOURCE, Sample, Tick
from perfmon.samples.devices import DeviceStatus, Gpu, Gpus, Tile, Tiles
from perfmon.samples.host import Host
from perfmon.samples.run import RunResult
from perfmon.units import GIB, MIB
from tests.rigs.made_up import START, gpu, process, table
from tests.rigs.reporting import data, fits_one_screen, text, words
from tests.rigs.standard_node import write_recording


def logged(index, percent, **fields):
    """As a vendor's log gives it: with no list of processes."""
    return Gpu(f"GPU-{index}", index, sm_percent=percent, **fields)


def is_said_everywhere(sentence, path):
    page = html.unescape(text("report", path, "--format", "html"))
    notes = " ".join(data("report", path)["notes"])
    return all(
        sentence in each for each in (words("report", path), page, notes, words("compare", path, path))
    )


def test_the_headlines_figure_is_the_whole_runs(record):
    path = record(lambda second, node: [Gpus((logged(0, 0 if 100 < second <= 120 else 98),))], range(201))
    report = data("report", path)
    assert report["device_percent"] == pytest.approx(88.2)
    assert report["summary"].startswith("GPU 0 is idle 12% of the time: ")
    assert report["findings"][0]["summary"] == report["summary"]
    assert "so far" not in words("report", path, "--full")


def test_a_cause_is_not_blamed_for_the_idle_time_before_the_job_began(record):
    def readings(second, node):
        percent = 0 if second <= 200 else 40 if second > 250 else 100
        return [Gpus((gpu(percent=percent, pid=10 if second > 200 else None),))]

    summary = data("report", record(readings, range(301)))["summary"]
    assert summary.startswith("GPU 0 is idle 77% of the time: ")


@pytest.mark.parametrize(
    "name", ["one-worker", "checkpoint", "one-worker-tiles", "crowded-ranks", "slow-logger"]
)
def test_a_real_runs_headline_agrees_with_its_figures_and_names_no_key(fixtures, name):
    path = fixtures / "runs" / f"{name}.jsonl.gz"
    report = data("report", path)
    idle = [100 - device["busy_percent"] for device in report["gpus"] + report["tiles"]]
    assert any(f"idle {percent:.0f}% of the time" in report["summary"] for percent in idle)
    assert "key s" not in words("report", path, "--full")


@pytest.mark.parametrize("memory", [None, 12 * MIB, 20 * GIB])
def test_a_stray_percent_does_not_make_a_gpu_part_of_the_run(record, memory):
    def readings(second, node):
        return [Gpus((logged(0, 94), logged(1, int(second == 7), memory_used_bytes=memory)))]

    path = record(readings, range(30))
    report = data("report", path)
    assert (report["device_percent"], [each["id"] for each in report["gpus"]]) == (94, ["GPU-0"])
    assert [each["id"] for each in report["unused_devices"]] == ["GPU-1"]
    assert is_said_everywhere("GPU 1: not used by the run", path)


def test_a_light_run_keeps_its_gpus(record):
    report = data("report", record(lambda second, node: [Gpus((logged(0, 1), logged(1, 1)))]))
    assert (len(report["gpus"]), report["unused_devices"]) == (2, [])
    assert "set the pace" not in report["summary"]


def test_work_before_the_first_reading_is_not_the_runs(record):
    def readings(second, node):
        history = {} if second else {"recent_sm_percent": (100, 100, 0, 0, 0, 0), "recent_seconds": 12.0}
        return [Gpus((gpu(0, 0, pid=None, **history), gpu(1, 98)))]

    report = data("report", record(readings, range(4)))
    assert (report["device_percent"], len(report["gpus"])) == (98, 1)


@pytest.mark.parametrize("status", [DeviceStatus.LOST, DeviceStatus.HUNG])
def test_a_lost_gpu_is_said_and_the_mean_power_is_the_runs(record, status):
    def readings(second, node):
        second_gpu = gpu(1, 98, power_watts=500) if second < 2 else Gpu("GPU-1", 1, status=status)
        return [Gpus((gpu(0, 98, power_watts=500), second_gpu))]

    path = record(readings, range(8))
    report = data("report", path)
    assert is_said_everywhere(f"GPU 1 was {status} from 2 s on", path)
    assert status in report["summary"]
    assert (report["energy_joules"], report["mean_watts"]) == pytest.approx((4000, 4000 / 7))


@pytest.mark.parametrize(
    ("missing", "sentence"),
    [
        (range(96, 101), "GPU 1 is missing from the readings after 95 s"),
        (range(30, 70), "GPU 1 has no readings for 41 s"),
    ],
)
def test_a_gpu_that_drops_out_is_said(record, missing, sentence):
    path = record(lambda second, node: [Gpus((gpu(0),) if second in missing else (gpu(0), gpu(1)))])
    assert is_said_everywhere(sentence, path)


def test_a_hole_in_time_is_said_and_the_energy_says_what_it_covers(record):
    path = record(lambda second, node: [Gpus((gpu(0, 98, power_watts=300),))], [0, 1, 2, 86400, 86401, 86402])
    report = data("report", path)
    assert is_said_everywhere("no readings for 24.0 h, from 2 s on", path)
    assert (report["unread_seconds"], report["energy_seconds"], report["mean_watts"]) == (86398, 4, 300)
    assert "1.2 kJ, a mean of 300 W over the 4 s metered" in words("report", path)


def test_a_node_that_falls_silent_is_said(record):
    long, short = (
        record(lambda second, node: [Gpus((gpu(node=node),))], range(last + 1), (name,), name)
        for name, last in (("a", 100), ("b", 40))
    )
    assert data("report", long, short)["notes"] == ["no readings of b after 40 s"]


def test_a_readers_note_is_a_caution(tmp_path):
    samples = [Sample("sim", "log file", START, START, each) for each in (Gpus((gpu(),)), Tick(1.0))]
    later = [Sample("sim", "log file", START + 1, START + 1, each.reading) for each in samples]
    note = Sample("", NOTE_SOURCE, START, START, message="skipped 2 lines")
    assert is_said_everywhere("skipped 2 lines", write_recording(tmp_path / "run", [samples, [note], later]))


@pytest.mark.parametrize(("status", "how"), [(-9, "was killed by signal 9"), (3, "failed: exit status 3")])
def test_a_run_that_failed_is_said_and_is_not_faster(record, status, how):
    def ended(name, status, real):
        return record(lambda second, node: [RunResult("./simulated", status, real, 1.0, 0.0)], [0], name=name)

    good, failed = ended("good", 0, 100.0), ended("failed", status, 10.0)
    assert data("report", failed)["notes"][0].startswith(f"the command {how}")
    assert fits_one_screen(text("report", failed))
    assert data("compare", good, failed)["summary"].startswith(f"The second run {how}")
    assert data("compare", failed, good)["summary"].startswith(f"The first run {how}")
    assert "1 of the 2 runs failed" in data("compare", good, failed, "--processors", "1,2")["summary"]


@pytest.mark.parametrize("form", ["text", "csv"])
def test_recordings_joined_newest_first_are_refused(record, tmp_path, form):
    old, new = (
        record(lambda second, node: [Gpus((gpu(),))], range(first, first + 4), name=str(first)).read_bytes()
        for first in (0, 100)
    )
    (joined := tmp_path / "joined").write_bytes(new + old)
    with pytest.raises(PerfmonError, match="time runs backwards by 103 s"):
        text("report", joined, "--format", form)
    joined.write_bytes(old + new)
    assert "no readings for 97 s" in words("report", joined)


def test_two_nodes_in_one_file_end_to_end_get_a_caution(record, tmp_path):
    files = [
        record(lambda second, node: [Gpus((gpu(node=node),))], nodes=(name,), name=name) for name in "ab"
    ]
    (joined := tmp_path / "joined").write_bytes(b"".join(file.read_bytes() for file in files))
    assert "time runs backwards" in words("report", joined)


def test_tiles_that_mostly_checkpoint_do_not_set_the_pace(record):
    tiles = Tiles((Tile("/XRDU_0/RDU_0/TILE_0", 2, 40, 0, 0, 58, 0, pid=10),), 1.0)
    assert data("report", record(lambda second, node: [tiles]))["summary"].startswith("1 tile worked 40%")


def test_excerpts_of_one_length_are_compared_by_their_devices_work(record):
    def excerpt(percent, gpus):
        def readings(second, node):
            devices = Gpus(tuple(gpu(index, percent) for index in range(gpus)))
            return [devices, Host("0-7"), *table(second, process(10))]

        return record(readings, range(46), name=f"{percent} on {gpus}")

    before = excerpt(54, 1)
    for after in (excerpt(97, 1), excerpt(97, 8)):
        comparison = data("compare", before, after)
        assert comparison["summary"].endswith("works its devices more: 54% of the time before, 97% after")
        assert comparison["serial_fraction"] is None
    assert text("compare", before, after, "--format", "html").count("<svg") >= 1


def test_a_stall_is_marked_with_no_accelerator_too(fixtures):
    assert '<rect class="stall"' in text(
        "report", fixtures / "runs/server-cpu-node.jsonl.gz", "--format", "html"
    )


def test_the_page_has_a_date_and_marks_the_stall(record):
    stalled = record(lambda second, node: [Gpus((gpu(percent=40 if second > 50 else 100),))])
    healthy = record(lambda second, node: [Gpus((gpu(),))], name="healthy")
    assert data("report", stalled)["started"] == "2027-01-15T08:00:00+00:00"
    assert '<rect class="stall"' in text("report", stalled, "--format", "html")
    assert '<rect class="stall"' not in text("report", healthy, "--format", "html")
    assert "Roofline" not in text("report", healthy)
