import pytest

from perfmon.errors import PerfmonError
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
    assert inside.count("o") == 4
    assert inside.count(".") > 50
