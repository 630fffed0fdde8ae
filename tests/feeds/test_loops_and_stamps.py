"""Logs that people's own loops write: with a time before each line, with spaces for commas, with no date."""

import json
import os
from datetime import datetime, timedelta

import pytest

from perfmon.errors import PerfmonError
from tests.rigs.logs import read, save, stamp
from tests.rigs.reporting import data, text

START = datetime(2026, 3, 17, 14, 0, 0)
SAVED = datetime(2026, 3, 20, 9, 30)
BUSY = {0: [90, 80, 70, 60], 1: [15, 25, 35, 45]}
MOMENTS = [START + timedelta(seconds=10 * step) for step in range(4)]
WALLS = [moment.timestamp() for moment in MOMENTS]
STAMPS = {
    "ts": lambda at: f"{at:%b %d %H:%M:%S} ",
    "ts, in full": lambda at: f"{at:%Y-%m-%d %H:%M:%S} ",
    "ts %.s": lambda at: f"{at.timestamp():.6f} ",
    "brackets": lambda at: f"[{at:%Y-%m-%d %H:%M:%S}] ",
    "docker": lambda at: f"{at.astimezone().isoformat(timespec='microseconds')} ",
    "date": lambda at: f"{at:%a %b %d %H:%M:%S CET %Y} ",
    "date and a colon": lambda at: f"{at:%a %b %d %I:%M:%S %p CET %Y}: ",
    "a dash": lambda at: f"{at:%Y/%m/%d %H:%M:%S} - ",
}
# Each form's header, and its row for a GPU and how busy that is.
FORMS = {
    "csv": (["index, utilization.gpu [%], power.draw [W]"], "{0}, {1} %, 300.00 W"),
    "no index": (["name, utilization.gpu [%]"], "NVIDIA A40, {1} %"),
    "no header": ([], "{0}, {1} %, 3000 MiB"),
    "no header or index": ([], "{1} %, 3000 MiB"),
    "dmon": (["# gpu    pwr     sm", "# Idx      W      %"], "    {0}    300     {1}"),
    "gpustat": ([], "[{0}] NVIDIA A40 | 60'C,  {1} % |  9000 / 46068 MB |"),
    "rocm-smi": (
        ["GPU  Temp   AvgPwr  SCLK    MCLK     Fan  Perf  PwrCap  VRAM%  GPU%"],
        "{0}    31.0c  43.0W   800Mhz  1600Mhz  0%   auto  300.0W    0%   {1}%",
    ),
    "spaces": (["gpu util power"], "{0} {1} 300"),
}


def saved(path, when=SAVED):
    os.utime(path, (when.timestamp(), when.timestamp()))
    return path


def rows(form):
    """Each with its moment and its GPU."""
    for step, moment in enumerate(MOMENTS):
        for gpu in BUSY:
            yield moment, gpu, form.format(gpu, BUSY[gpu][step], moment)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("style", STAMPS)
@pytest.mark.parametrize("every_line", [True, False])
def test_a_time_before_each_line_or_before_the_first_of_an_interval(tmp_path, style, form, every_line):
    header, row = FORMS[form]
    lines = [STAMPS[style](START) * every_line + line for line in header]
    for moment, gpu, line in rows(row):
        lines.append(STAMPS[style](moment) * (every_line or gpu == 0) + line)
    found = read(saved(save(tmp_path, *lines)))
    assert (found.busy, found.walls) == (BUSY, WALLS)
    assert "skipped" not in found.note and ("no year" in found.note) == (style == "ts")


@pytest.mark.parametrize("name", ["nvidia-smi/table.log", "nvidia-smi/query.csv", "gpustat/loop.log"])
def test_a_whole_log_that_went_through_ts_keeps_its_own_times(fixtures, tmp_path, name):
    """A pipe's buffer hands `ts` many intervals at once."""
    lines = [f"Mar 17 14:00:00 {line}" for line in (fixtures / name).read_text().splitlines()]
    clean, found = read(fixtures / name), read(save(tmp_path, *lines))
    assert (list(found.busy.values()), found.walls) == (list(clean.busy.values()), clean.walls)


@pytest.mark.parametrize(
    "prefix", ["{task}: {time}", "{time}{task}: ", "[{task}] {time}", "[rank{task}]:{time}"]
)
def test_a_label_and_a_time_in_either_order(tmp_path, prefix):
    def line(task, moment, rest):
        return prefix.format(task=task, time=STAMPS["ts, in full"](moment)) + rest

    lines = [line(task, START, "index, utilization.gpu [%]") for task in BUSY]
    lines += [line(task, moment, row) for moment, task, row in rows("0, {1} %")]
    found = read(save(tmp_path, *lines[:4], line(1, START, "epoch 1, 5"), *lines[4:]))
    assert found.busy == {("task 0", 0): BUSY[0], ("task 1", 0): BUSY[1]}
    assert (found.seconds, found.note[:14]) == (30, "skipped 1 line")


def test_a_date_with_no_year_is_never_after_the_files_last_change(tmp_path):
    lines = ["index, utilization.gpu [%]", "Dec 31 23:59:59 0, 90 %", "Jan 01 00:00:01 0, 80 %"]
    found = read(saved(save(tmp_path, *lines)))
    assert (found.walls[0], found.seconds) == (datetime(2025, 12, 31, 23, 59, 59).timestamp(), 2)


@pytest.mark.parametrize("joint", [",", ", ", " "])
@pytest.mark.parametrize("time", ["{2:%Y-%m-%d %H:%M:%S}", "{2:%s}"])
@pytest.mark.parametrize(
    ("header", "row"), [("index,gpu_util", "{0}, {1}"), ("gpu_util,mem_used", "{1}, 2048")]
)
def test_a_loop_that_gives_only_the_first_gpus_row_its_time(tmp_path, joint, time, header, row):
    lines = [
        first if gpu == 0 else bare
        for (_, gpu, first), (*_, bare) in zip(rows(time + joint + row), rows(row), strict=True)
    ]
    found = read(save(tmp_path, f"timestamp,{header}", *lines))
    assert (found.busy, found.walls, found.note) == (BUSY, WALLS, "")


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        (
            "timestamp index utilization.gpu [%] power.draw [W]",
            "{2:%Y/%m/%d %H:%M:%S}.000 {0} {1} % 300.00 W",
            None,
        ),
        (
            "timestamp   name   index   utilization.gpu [%]",
            "{2:%F %T}  NVIDIA A100 80GB PCIe  {0}  {1} %",
            None,
        ),
        ("Date  Time  GPU  GPU Util (%)  Mem Used (MiB)", "{2:%F}  {2:%T}  {0}  {1}  3000", None),
        ("# time gpu_id gpu_util power_w", "{2:%s} {0} {1} 300.5", None),
        ("gpu timestamp gpu_util", "{0} {2:%m/%d/%Y %I:%M:%S %p} {1}", None),
        ("", "{2:%F %T} {0} {1} 300", "timestamp,index,utilization.gpu,power.draw"),
    ],
)
def test_spaces_in_place_of_commas(tmp_path, header, row, columns):
    found = read(save(tmp_path, header, *(line for *_, line in rows(row))), columns)
    assert (found.busy, found.walls, found.note) == (BUSY, WALLS, "")


@pytest.mark.parametrize(
    "words", ["GPU usage", "GPU utilization per node", "GPU memory usage", "time GPU load"]
)
def test_a_caption_is_no_header(tmp_path, words):
    lines = [line for *_, line in rows("{2:%Y/%m/%d %H:%M:%S}.000, {0}, {1} %, 300.00 W")]
    found = read(save(tmp_path, words, *lines[:4], words, "1 2 3", *lines[4:]))
    assert (found.busy, found.walls) == (BUSY, WALLS)


def test_a_job_that_numbers_its_own_lines_has_no_more_nodes_for_that(tmp_path):
    lines = [f"{stamp(second)}, 0, 98 %" for second in range(5)]
    prints = [f"{step}: loss 0.31" for step in range(5000)]
    found = read(save(tmp_path, "timestamp, index, utilization.gpu [%]", *lines[:4], *prints, lines[4]))
    assert found.busy == {0: [98] * 5} and "skipped 5,000 lines" in found.note


@pytest.mark.parametrize("rows_after", [0, 2])
def test_a_row_that_was_cut_within_its_last_figure_and_then_ended(tmp_path, rows_after):
    lines = [f"{stamp(second)}, 0, 98 %" for second in range(4 + rows_after)]
    lines[3] = lines[3].removesuffix("8 %")
    found = read(save(tmp_path, "timestamp, index, utilization.gpu [%]", *lines))
    assert found.busy == {0: [98] * (3 + rows_after)} and "1 row cut short (line 5" in found.note


@pytest.mark.parametrize(
    ("lines", "times", "apart"),
    [
        (["index, utilization.gpu [%]", "0, 90 %", "0, 80 %"], ["03-20 00:00:01", "03-20 00:00:02"], True),
        (["time,gpu_util", "23:59:58,90", "00:00:03,80"], ["03-20 23:59:58", "03-21 00:00:03"], False),
        (["elapsed_s,gpu_util", "0,90", "90000,80"], ["03-20 00:00:00", "03-21 01:00:00"], False),
    ],
)
def test_a_log_with_no_date_takes_that_of_its_file_and_says_so(tmp_path, lines, times, apart):
    path = saved(save(tmp_path, *lines))
    snapshots = [json.loads(line) for line in text("replay", "--json", path).splitlines()]
    written = [datetime.fromisoformat(each["time"].replace("Z", "+00:00")) for each in snapshots]
    assert [f"{time.astimezone():%Y-%m-%d %T}" for time in written] == [f"2026-{time}" for time in times]
    notes = " ".join(data("report", path)["notes"])
    assert "2026-03-20 is taken from the file's modification time" in notes
    assert ("taken to be 1 s apart" in notes) == apart


def test_a_file_of_1970_does_not_date_its_log_so(tmp_path):
    path = save(tmp_path, "index, utilization.gpu [%]", "0, 90 %", "0, 80 %")
    os.utime(path, (0, 0))
    assert read(path).walls[0] > START.timestamp()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("==============NVSMI LOG==============", "nvidia-smi -q is not read; log with"),
        ("#Entity   GPUTL   MCUTL", "dcgmi dmon is not read"),
        ("GPU  POWER   GPU_T   MEM_T   GFX_CLK   GFX%", "add --csv or --json"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the driver.", "read no GPU"),
        ("job.sh: line 7: nvidia-smi: command not found", "read no GPU"),
        ('Field "utilisation.gpu" is not a valid field to query.', "refused the query"),
    ],
)
def test_a_file_with_no_readings_is_refused_with_its_own_cause(tmp_path, line, cause):
    with pytest.raises(PerfmonError, match=f"line 2 .*{cause}"):
        read(save(tmp_path, "timestamp,gpu_util", line, "done"))
