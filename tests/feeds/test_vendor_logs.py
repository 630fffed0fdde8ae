import contextlib
import csv
import gzip
import io
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.errors import PerfmonError
from perfmon.feeds.vendor_logs import MAX_LINE_CHARACTERS, read_vendor_log
from perfmon.samples import GAP_SOURCE, Tick
from perfmon.samples.devices import GpuProcess, Tile
from perfmon.units import MIB
from tests.rigs.terminal import Terminal
from tests.rigs.workloads import PERFMON

LOGS = (
    *("sntilestat/table.txt", "sntilestat/tiles.csv", "sntilestat/tiles.jsonl", "nvidia-smi/query.csv"),
    *("nvidia-smi/dmon.txt", "nvidia-smi/pmon.txt", "rocm-smi/loop.log", "rocm-smi/partitions.json"),
)


def readings(path):
    return [sample.reading for sample in read_vendor_log(path) if sample.reading][::2]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "log").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "log"

    return save


def test_the_gpu_captures_give_the_expected_values(captures):
    files = json.loads((captures / "gpu-expected.json").read_text())["files"]
    cases = {
        name: f for name, f in files.items() if f["kind"] in ("nvidia-query-gpu", "nvidia-dmon", "rocm-json")
    }
    assert len(cases) == 8
    keys = ("index", "name", "util_pct", "mem_used_bytes", "mem_total_bytes", "power_w", "temp_c")
    for name, file in cases.items():
        assert [
            (
                g.index,
                g.name,
                g.sm_percent,
                g.memory_used_bytes,
                g.memory_total_bytes,
                g.power_watts,
                g.temperature_celsius,
            )
            for reading in readings(captures / name)
            for g in reading.gpus
        ] == [tuple(device[key] for key in keys) for device in file.get("devices") or file["samples"]]
    pmon = "nvidia-smi/pmon_h100_590_load.txt"
    assert len(readings(captures / pmon)) == 5
    assert [
        {"gpu": gpu.index, "pid": process.pid, "sm_pct": process.sm_percent, "name": process.name}
        for reading in readings(captures / pmon)
        for gpu in reading.gpus
        for process in gpu.processes
    ] == files[pmon]["rows"]


def test_the_sntilestat_captures(captures):
    ((idle,), (training,), (pasted,)) = (
        readings(captures / f"sntilestat/{name}.txt")
        for name in ("sn30_64-tiles_idle", "sn30_64-tiles_training", "sn10_small-model_pasted")
    )
    assert [(tile.idle_percent, tile.pid) for tile in idle.tiles] == [(100, None)] * 64
    assert [89.8 <= tile.exec_percent <= 92.1 and tile.pid > 0 for tile in training.tiles] == [True] * 64
    assert [(tile.command or "").endswith(".pef --num-epochs 100") for tile in pasted.tiles] == [True] * 4 + [
        False
    ] * 28


@pytest.mark.parametrize("name", LOGS[:3])
def test_every_form_of_sntilestat_gives_the_same_tiles(fixtures, name):
    first, tick, second, _ = read_vendor_log(fixtures / name)
    assert second.reading.tiles == (
        Tile(
            "/XRDU_0/RDU_0/TILE_0", 71.5, 27.1, 1.1, 0.2, 0.1, 0, 5150, "alice", "python train.py --sizes 1,2"
        ),
        Tile("/XRDU_0/RDU_1/TILE_0", 100, 0, 0, 0, 0, 0),
    )
    assert (tick.source, tick.reading, tick.time) == ("clock", Tick(2), first.time)
    assert (second.time - first.time, second.reading.seconds, second.source) == (2, 2, "sntilestat")
    assert first.node == {"sntilestat/tiles.jsonl": "sim-rdu1"}.get(name, (fixtures / name).stem)


def test_a_pasted_table_with_no_header_or_times(saved):
    row = "/XRDU_0/RDU_0/TILE_0 1.0 99.0 0.0 0.0 0.0 0.0 77 bob python\n  train.py\n"
    samples = list(read_vendor_log(saved(f"bob@rdu:~$ sntilestat\n{row}{row}bob@rdu:~$ exit\n")))
    assert [(s.time, s.reading.tiles[0].command) for s in samples[::2]] == [
        (5, "python train.py"),
        (10, "python train.py"),
    ]


def test_a_query_log(fixtures):
    samples = list(read_vendor_log(fixtures / "nvidia-smi/query.csv"))
    assert [sample.reading for sample in samples[1::2]] == [Tick(2)] * 3
    assert [sample.reading.gpus[0].sm_percent for sample in samples[::2]] == [97, 12, 95]
    whole, mig = samples[4].reading.gpus
    assert (whole.memory_used_bytes, whole.power_watts, whole.processes) == (60416 * MIB, 598.9, None)
    assert (mig.status, mig.sm_percent, mig.power_watts) == ("mig", None, None)


@pytest.mark.parametrize("gpus", [1, 3])
def test_rows_that_name_no_gpu_are_told_apart_by_their_times(saved, gpus):
    rows = [f"2026/03/17 10:00:0{second}.0{gpu}0, {gpu} %" for second in range(4) for gpu in range(gpus)]
    found = readings(saved("\n".join(["timestamp, utilization.gpu [%]", *rows])))
    assert [[gpu.sm_percent for gpu in reading.gpus] for reading in found] == [list(range(gpus))] * 4


def test_dmon(fixtures):
    first, tick, second, _ = read_vendor_log(fixtures / "nvidia-smi/dmon.txt")
    busy, mig = first.reading.gpus
    assert (busy.sm_percent, busy.power_watts, busy.sm_clock_mhz, busy.memory_used_bytes) == (
        98,
        580,
        1965,
        60416 * MIB,
    )
    assert (mig.sm_percent, mig.processes, tick.reading, second.reading.gpus[0].sm_percent) == (
        None,
        None,
        Tick(3),
        9,
    )


def test_pmon(fixtures):
    (busy, free), (idle, _) = (reading.gpus for reading in readings(fixtures / "nvidia-smi/pmon.txt"))
    assert busy.processes == (
        GpuProcess(8101, 40960 * MIB, 70, "python"),
        GpuProcess(8102, 2048 * MIB, 25, "my server"),
    )
    assert (busy.sm_percent, idle.sm_percent, free.sm_percent, free.processes) == (95, 0, None, ())


def test_rocm_smi_in_a_loop_and_indented(fixtures, saved):
    first, tick, second, _ = read_vendor_log(fixtures / "rocm-smi/loop.log")
    assert (first.source, first.time, tick.reading) == ("rocm-smi", 1773756150, Tick(10))
    assert [(g.sm_percent, g.power_watts, g.processes) for g in second.reading.gpus] == [
        (16, 154, None),
        (15, None, None),
    ]
    indented = (fixtures / "rocm-smi/partitions.json").read_text()
    found = readings(saved(indented + indented[:200] + "\n" + indented))  # the second was cut short
    assert [reading.gpus[1].processes for reading in found] == [(GpuProcess(5150, name="python"),)] * 2


@pytest.mark.parametrize("name", LOGS)
def test_a_log_reads_the_same_after_windows(fixtures, saved, name):
    text = "My run\n\n" + (fixtures / name).read_text().replace("\n", "\r\n\r\n")
    assert readings(saved(text.encode("utf-8-sig"))) == readings(fixtures / name)


@pytest.mark.parametrize("name", ["sntilestat/tiles.csv", "nvidia-smi/query.csv"])
@pytest.mark.parametrize(("delimiter", "mark"), [(";", ","), ("\t", "."), (",", ",")])
def test_a_log_reads_the_same_after_a_spreadsheet(fixtures, saved, name, delimiter, mark):
    header, *rows = csv.reader((fixtures / name).read_text().splitlines(), skipinitialspace=True)
    rows = [[cell.replace(".", mark) if cell[:1].isdigit() else cell for cell in row] + [""] for row in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([[*map(str.upper, header), ""], *rows, [""] * 5])
    assert readings(saved(text.getvalue())) == readings(fixtures / name)


def test_a_table_pasted_from_a_web_page_or_a_terminal(fixtures, saved):
    text = (fixtures / "nvidia-smi/pmon.txt").read_text().replace(" ", "\xa0")
    assert readings(saved(f"\x1b[1m{text}\x1b[0m")) == readings(fixtures / "nvidia-smi/pmon.txt")


def test_a_damaged_line_of_json_is_a_named_gap(fixtures, saved):
    header, first, second = (fixtures / "sntilestat/tiles.jsonl").read_text().splitlines()
    gap, tiles, _ = read_vendor_log(saved("\n".join([header, first[:90], second])))
    assert (gap.source, gap.status, gap.message) == (GAP_SOURCE, "failed", "left out damaged JSON at line 2")
    assert tiles.reading.tiles[0].exec_percent == 27.1


def test_time_goes_on_over_midnight_and_a_pause_is_no_interval(saved):
    times = ["23:59:56", "23:59:58", "00:00:00", "00:00:02", "00:10:02", "00:10:04"]
    ticks = list(read_vendor_log(saved("#Time gpu sm\n" + "".join(f"{time} 0 50\n" for time in times))))[1::2]
    assert [(tick.time - ticks[0].time, tick.reading.interval) for tick in ticks] == [
        (time, 2) for time in (0, 2, 4, 6, 606, 608)
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("name,age\nalice,3\n", "not a recording, nor a log"),
        ('{"hello": 1}\n', "not a recording, nor a log"),
        ("index, utilization.gpu [%]\n".encode("utf-16"), "UTF-8"),
        (gzip.compress(b"index, utilization.gpu [%]\n0, 5\n", mtime=0), "unpack a log"),
        ('{\n"card0": {"GPU use (%)": "5"},\n}\n', "JSON that ends at line 3 is damaged"),
        ("index, utilization.gpu [%]\n", "no readings"),
        ("index, power.draw [W]\n0, 71,5\n", "line 2 has 3 cells"),
        ("utilization.gpu [%]\n5 %\n6 %\n", "which GPU"),
        ("timestamp,index,power.draw\n3/17/2026 14:02,0,70\n", "line 2: .* lost its seconds"),
        ("#Time gpu sm\n10:00:03 0 1\n10:00:02 0 1\n10:00:01 0 1\n", "backwards"),
        pytest.param("x" * (MAX_LINE_CHARACTERS + 1), "line 1 is longer", id="long line"),
        pytest.param("{\n" + ('"a": 1,' * 1000 + "\n") * 700, "more than 4 MiB", id="long object"),
    ],
)
def test_a_bad_file_gets_one_line(saved, text, said):
    with pytest.raises(PerfmonError, match=said) as error:
        readings(saved(text))
    assert "\n" not in str(error.value)


def test_a_missing_file_gets_one_line(tmp_path):
    with pytest.raises(PerfmonError, match="No such file"):
        readings(tmp_path / "none")


def test_samples_come_before_the_file_has_ended(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    pipe = os.open(tmp_path / "pipe", os.O_RDWR)  # open to the end, so the reader never sees one
    try:
        os.write(pipe, b"# gpu sm\n" + b"0 42\n" * 4)
        assert next(read_vendor_log(tmp_path / "pipe")).reading.gpus[0].sm_percent == 42
    finally:
        os.close(pipe)


@given(
    st.sampled_from(LOGS),
    st.integers(0, 900),
    st.integers(0, 60),
    st.text('0123456789,;:."{}[]-/ \nx', max_size=8),
)
def test_damage_gives_ordered_samples_or_one_line(fixtures, tmp_path_factory, name, at, cut, noise):
    text, path = (fixtures / name).read_text(), tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text[:at] + noise + text[at + cut :])
    with contextlib.suppress(PerfmonError):
        samples = list(read_vendor_log(path))
        assert [sample.time for sample in samples] == sorted(sample.time for sample in samples)
        assert all(sample.reading.interval > 0 for sample in samples if sample.source == "clock")


def test_one_reading_with_no_time_reaches_the_screen(fixtures):
    with Terminal([*PERFMON, "replay", fixtures / "rocm-smi/partitions.json"]) as terminal:
        terminal.wait_for("partitions", "SM busy", seconds=15)
