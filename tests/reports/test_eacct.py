import pytest

from perfmon.errors import PerfmonError
from tests.rigs.reporting import call, data, text, words


@pytest.fixture
def ear(fixtures):
    return fixtures / "ear"


def test_the_batch_row_is_not_added_to_the_steps(ear, tmp_path):
    report = data("report", ear / "job.txt")
    assert (report["energy_joules"], report["real_seconds"], report["mean_watts"]) == (160_000, 200, 800)
    assert report["steps"][1]["application"] == "my solver"
    assert report["roofline"]["arithmetic_intensity"] == pytest.approx(2.5)
    lines = (ear / "job.txt").read_text().splitlines(keepends=True)
    (steps := tmp_path / "steps").write_text("".join(lines[:1] + lines[2:]))
    assert data("report", steps)["energy_joules"] == 150_000


def test_the_unit_comes_from_the_header(ear):
    report = data("report", ear / "nodes.txt")
    assert (report["energy_joules"], report["real_seconds"]) == (8 * 3.6e6, 36_000)
    assert "min 300 W · mean 400 W · max 500 W" in words("report", ear / "nodes.txt")


def test_the_csv(ear):
    report = data("report", ear / "nodes.csv")
    assert report["energy_joules"] == 66_000
    assert (
        report["steps"][0]["mpi_percent"] is None
    )  # EAR's library was not loaded, so its zeros are unknowns
    assert "1 of the 2 GPUs" in report["findings"][0]["summary"]


@pytest.mark.parametrize("batch", ["4,294,967,291", "4 294 967 291", "4294967291.00"])
def test_a_spreadsheet_may_reformat_the_batch_steps_number(ear, tmp_path, batch):
    (path := tmp_path / "nodes.csv").write_text((ear / "nodes.csv").read_text().replace("4294967291", batch))
    assert data("report", path) == data("report", ear / "nodes.csv")


@pytest.mark.parametrize(("name", "kept"), [("job.txt", -60), ("job.txt", 180), ("nodes.csv", -70)])
def test_a_cut_file_is_refused(ear, tmp_path, name, kept):
    (path := tmp_path / name).write_text((ear / name).read_text()[:kept])
    with pytest.raises(PerfmonError, match="cut short"):
        text("report", path)


@pytest.mark.parametrize(
    ("peak", "bound", "roof"), [("1T", "memory", 6.7257 / 2.6767 * 100e9), ("50GFLOP/s", "compute", 50e9)]
)
def test_the_roofline(ear, peak, bound, roof):
    arguments = ("report", ear / "nodes.csv", "--peak-flops", peak, "--peak-bandwidth", "100GB/s")
    roofline = data(*arguments)["roofline"]
    assert (roofline["bound"], roofline["share_of_roof"]) == (bound, pytest.approx(6.7257e9 / roof))
    assert "is 2.5 FLOP/byte" in words(*arguments)
    assert "this run" in text(*arguments)


def test_the_roofline_says_what_it_needs(tmp_path):
    (path := tmp_path / "times").write_text("real 2.00\nuser 2.00\nsys 0.00\n")
    assert data("report", path)["roofline"] is None
    assert "needs --bytes, --peak-flops, --peak-bandwidth" in words("report", path, "--flop", "8G")
    assert "4 GFLOP/s at 1 GB/s is 4 FLOP/byte" in words("report", path, "--flop", "8G", "--bytes", "2e9")
    no_prefix = ("--flop", "8G", "--bytes", "2G", "--peak-flops", "100", "--peak-bandwidth", "50")
    assert "no run passes its roof" in words("report", path, *no_prefix)


@pytest.mark.parametrize("amount", ["0", "-1", "nan", "1e999", "fast", "1,5G"])
def test_a_bad_amount_is_a_wrong_call(ear, amount):
    assert call("report", ear / "job.txt", "--flop", amount).exit_code == 2


@pytest.mark.parametrize(
    ("name", "joules"),
    [
        ("eacct-j-snellius.txt", 230_253),
        ("manpage-eacct-j.txt", 279 * 3.6e6),
        ("manpage-eacct-l.txt", 278 * 3.6e6),
        ("apps-dgemm.csv", 327 * 337.767578),
        ("apps-gpu.csv", 259.458372 * 1937.866737),
    ],
)
def test_real_accounting(captures, name, joules):
    assert data("report", captures / "ear" / name)["energy_joules"] == pytest.approx(joules)


@pytest.mark.parametrize("name", ["job.txt", "nodes.csv"])
def test_accounting_in_a_jobs_output(ear, tmp_path, name):
    header, *rows = (ear / name).read_text().splitlines()
    lines = [*["epoch 1; loss 0.31; lr 0.1"] * 100, header, *rows, "done; 3 epochs", "+ exit"]
    (path := tmp_path / name).write_text("".join(f"0: {line}\n" for line in lines))
    report = data("report", path)
    assert report.pop("notes")[0].startswith("skipped 102 lines")
    assert report == data("report", ear / name)


def test_a_time_too_short_to_be_real_is_refused(ear, tmp_path):
    (path := tmp_path / "tiny").write_text((ear / "job.txt").read_text().replace("200.00", "1e-320"))
    with pytest.raises(PerfmonError, match="line 2: 1e-320 is too large or too small"):
        text("report", path)
