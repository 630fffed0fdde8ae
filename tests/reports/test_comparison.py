import re

import pytest

from perfmon.errors import PerfmonError
from perfmon.samples.devices import Gpus
from perfmon.samples.host import Host
from perfmon.samples.run import RunResult
from tests.rigs.made_up import gpu, process, table
from tests.rigs.reporting import call, data, text, words


@pytest.fixture
def timed(tmp_path):
    def write(*seconds):
        paths = [tmp_path / f"run{number}" for number in range(len(seconds))]
        for path, real in zip(paths, seconds, strict=True):
            path.write_text(f"the job's own output\nreal {real:.6f}\nuser 8.00\nsys 0.10\n")
        return paths

    return write


def test_the_worked_example(timed):
    series = data("compare", *timed(8.0, 1.6), "--processors", "1,8")
    last = series["runs"][1]
    assert [last[key] for key in ("processors", "real_seconds", "speedup", "efficiency")] == [
        8,
        1.6,
        5,
        0.625,
    ]
    assert series["serial_fraction"] == pytest.approx(0.6 / 7)
    assert "at most 11.7× the speed of one" in words("compare", *timed(8.0, 1.6), "--processors", "1,8")


@pytest.mark.parametrize("counts", [(1, 2, 4, 8), (4, 16, 64), (32, 8, 16, 8)])
def test_amdahls_law_is_recovered_from_any_start(timed, counts):
    paths = timed(*(100 * (0.05 + 0.95 / count) for count in counts))
    series = data("compare", *paths, "--processors", ",".join(map(str, counts)))
    assert (series["serial_fraction"], series["speedup_ceiling"]) == pytest.approx((0.05, 20))
    assert [run["processors"] for run in series["runs"]] == sorted(counts)
    assert series["runs"][0]["efficiency"] == 1


@pytest.mark.parametrize("counts", [(1, 2, 8), (4, 8, 32)])
def test_gustafsons_law(timed, counts):
    paths = timed(*(10 * count / (0.2 + 0.8 * count) for count in counts))
    series = data("compare", *paths, "--weak", "--processors", ",".join(map(str, counts)))
    assert series["serial_fraction"] == pytest.approx(0.2, abs=1e-4)
    assert series["runs"][-1]["speedup"] == pytest.approx((0.2 + 0.8 * counts[-1]) / (0.2 + 0.8 * counts[0]))


@pytest.mark.parametrize(("seconds", "fraction", "remark"), [((8, 3), 0, "cache"), ((8, 9), 1, "slows down")])
def test_series_that_break_the_law_say_so(timed, seconds, fraction, remark):
    arguments = ("compare", *timed(*seconds), "--processors", "1,2")
    assert data(*arguments)["serial_fraction"] == fraction
    assert remark in words(*arguments)


def test_two_runs(timed):
    assert "The second run is 2× as fast" in words("compare", *timed(8, 4))
    assert "takes 2× as long" in words("compare", *timed(4, 8))
    (idle := timed(8)[0]).write_text("real 8\nuser 0\nsys 0\n")
    assert "User time 0 s 0 s 0%" in words("compare", idle, idle)
    comparison = data("compare", *timed(8, 4))
    assert comparison["serial_fraction"] is comparison["findings_gone"] is None


@pytest.mark.parametrize(
    "output",
    [
        "real 62,50\r\nuser 1,00\r\nsys 0,25\r\n",
        "\nreal\t1m2.500s\nuser\t0m1.000s\nsys\t0m0.250s\n",
        "\tUser time (seconds): 1.00\n\tSystem time (seconds): 0.25\n"
        "\tElapsed (wall clock) time (h:mm:ss or m:ss): 1:02.50\n",
    ],
)
def test_other_forms_of_time(tmp_path, output):
    (path := tmp_path / "times").write_text(output)
    report = data("report", path)
    assert (report["real_seconds"], report["user_seconds"], report["sys_seconds"]) == (62.5, 1, 0.25)


@pytest.mark.parametrize("options", [["--processors", "1"], ["--processors", "0,2"], ["--processors", "a,b"]])
def test_wrong_calls(timed, options):
    assert call("compare", *timed(2, 1), *options).exit_code == 2


def test_what_cannot_be_compared(timed, fixtures):
    with pytest.raises(PerfmonError, match="--processors"):
        call("compare", *timed(3, 2, 1))
    with pytest.raises(PerfmonError, match="no measurable time"):
        call("compare", *timed(1, 0))
    with pytest.raises(PerfmonError, match="only with another"):
        call("compare", *timed(1), fixtures / "sambatune")
    (path,) = timed(1)
    path.write_text(path.read_text() * 2)
    with pytest.raises(PerfmonError, match="times of 2 runs"):
        call("compare", path, path)


def test_the_text_plot_marks_each_run_and_leaves_the_fitted_curve_visible(timed):
    output = text("compare", *timed(8.0, 4.6, 2.3, 1.6), "--processors", "1,2,4,8")
    inside = "".join(line for line in output.splitlines() if line.endswith("│"))
    assert inside.count("●") == 4
    assert inside.count("·") > 50


@pytest.fixture
def recorded(record):
    def write(name, percent, seconds, gpus=1, command=None):
        """With a `command` it is a whole run, and without one an excerpt."""

        def readings(second, node):
            devices = [Gpus(tuple(gpu(index, percent) for index in range(gpus)))] if gpus else []
            ending = [RunResult(command, 0, seconds, 1.0, 0.0)] if command and second == seconds else []
            return [*devices, Host("0-7"), *table(second, process(10)), *ending]

        return record(readings, range(seconds + 1), name=name)

    return write


def tone(*runs):
    """The colour of the page's verdict."""
    page = text("compare", *runs, "--format", "html")
    return page.partition('<section class="verdict')[2].partition('"')[0].strip() or "good"


@pytest.mark.parametrize("gpus", [1, 8])
@pytest.mark.parametrize("command", [None, "train"])
def test_the_length_of_an_excerpt_is_never_taken_for_a_speed(recorded, command, gpus):
    busy, idle = recorded("busy", 97, 40, command=command), recorded("idle", 54, 20, gpus)
    assert "second run works its devices less: 97% of the time before, 54%" in words("compare", busy, idle)
    assert "second run works its devices more: 54% of the time before, 97%" in words("compare", idle, busy)


def test_excerpts_with_nothing_to_go_by_are_not_ranked(recorded):
    runs = recorded("long", 0, 40, gpus=0), recorded("short", 0, 20, gpus=0)
    assert data("compare", *runs)["summary"].startswith("Cannot tell which run is faster")


def test_only_a_gain_is_drawn_as_good_news(recorded, timed):
    slow, stalled_less = recorded("slow", 30, 40, command="a"), recorded("better", 60, 20, command="a")
    assert data("report", stalled_less)["findings"]
    assert tone(slow, stalled_less) == "good"
    assert tone(stalled_less, slow) == "problem"
    assert tone(*timed(4, 8)) == "doubtful"


@pytest.mark.parametrize(
    ("command", "edits"),
    [
        ("train --workers 1 --amp --pin", "added --pin"),
        ("train --workers 1", "removed --amp"),
        ("srun train --workers 4 --amp", "added srun · --workers 1 → 4"),
    ],
)
def test_the_first_screen_says_how_the_commands_differ(recorded, command, edits):
    before = recorded("before", 97, 4, command="train --workers 1 --amp")
    after = recorded("after", 97, 4, command=command)
    assert f"Command       {edits}\n" in text("compare", before, after)
    assert f"After {command}" in words("compare", before, after, "--full")
    assert "Command" not in text("compare", before, before)


def test_runs_whose_own_plots_have_different_units_share_one(recorded):
    long, short = recorded("long", 40, 400, command="a"), recorded("short", 97, 200, command="a")
    assert "Devices: % busy against seconds" in text("report", short, "--full")
    lines = text("compare", long, short, "--full").splitlines()
    plot = lines[lines.index("Devices: % busy against minutes") :][:15]
    long_line, short_line = (max(line.count(marker) for line in plot) for marker in "●·")
    assert short_line / long_line == pytest.approx(0.5, abs=0.03)


def test_a_comparison_is_dated_as_its_runs_are(recorded, timed):
    runs = recorded("before", 40, 4), recorded("after", 97, 4)
    (day,) = re.findall(r"\d{4}-\d\d-\d\d", text("report", runs[0]))
    assert text("compare", *runs).splitlines()[0].endswith(f" · {day}")
    assert re.search(r"Made by perfmon on \d{4}-", text("compare", *timed(8, 4), "--format", "html"))


@pytest.mark.parametrize(
    ("seconds", "gpus", "amount"),
    [(20, 1, "20.0 device-s"), (75, 8, "10.0 device-min"), (900, 8, "2.00 device-h")],
)
def test_device_time_is_in_a_unit_that_suits_it(recorded, seconds, gpus, amount):
    assert f"working {amount}" in words("report", recorded("run", 100, seconds, gpus))


def test_a_hang_leads_though_the_steps_before_it_were_as_fast():
    assert "The second run hung, and the first did not" in words("compare", "healthy", "hang")
    assert "The second run did not hang, and the first did" in words("compare", "hang", "healthy")


def test_two_excerpts_show_no_scaling_and_no_totals(recorded):
    shown = words("compare", recorded("one", 97, 40), recorded("eight", 54, 20, gpus=8))
    assert "Devices busy" in shown
    assert not re.search("scaling|Speedup|Real time|Energy", shown)


def test_fewer_steps_on_busier_devices_may_be_a_larger_batch():
    assert "If its batch is larger" in words("compare", "unused-gpu", "throttled")
    assert "If its batch is larger" not in words("compare", "healthy", "no-workers")
