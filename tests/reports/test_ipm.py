import os
import tracemalloc

import pytest

from perfmon.errors import PerfmonError
from perfmon.parsers.ipm import parse_log
from tests.rigs.ipm_log import write_log
from tests.rigs.reporting import data, fits_one_screen, text, words

LATE = list(range(0, 1024, 16))


@pytest.mark.parametrize("wall", [10.0, 100.0])
def test_late_ranks_and_the_time_that_the_others_waited(tmp_path, wall):
    log = write_log(tmp_path / "log", [0.5 if rank in LATE else 6.75 for rank in range(1024)], wall)
    report = data("report", log)
    assert report["slow_ranks"] == LATE
    assert report["lost_seconds"] == pytest.approx(6000)
    assert report["ranks"][1] == {"rank": 1, "host": "sim000", "wall_seconds": wall, "mpi_seconds": 6.75}
    assert report["peak_memory_bytes"] == 256 << 30
    assert report["flops_per_second"] == pytest.approx(1536e9)
    assert "64 of 1,024 ranks arrive late: the other 960 wait 6.25 s each, so 6,000 s are lost" in words(
        "report", log
    )
    assert fits_one_screen(text("report", log))


@pytest.mark.parametrize("seconds", [[7.8, 7.8], [5.6, 3.0], [0.01, 0.2], [19.0, *[1.0] * 15], [3.0]])
def test_no_rank_is_slow_without_a_spread(tmp_path, seconds):
    assert data("report", write_log(tmp_path / "log", seconds))["slow_ranks"] == []


@pytest.mark.parametrize(
    ("seconds", "size", "causes"),
    [
        ([8, 8], 8, ["small-messages"]),
        ([8, 8], 1 << 20, ["communication"]),
        ([15, 1], 8, ["straggler"]),
        ([1, 1], 8, []),
    ],
)
def test_small_messages_are_blamed_only_when_they_are_the_cost(tmp_path, seconds, size, causes):
    report = data("report", write_log(tmp_path / "log", seconds, size=size))
    assert [finding["cause"] for finding in report["findings"]] == causes
    assert report["calls"][0]["by_message_size"] == [{"bytes": size, "cumulative_seconds": sum(seconds)}]


def test_counters_are_summed_and_inner_regions_count_once(tmp_path):
    counters = (
        '<hpm><counter name="PAPI_TOT_INS"> 300 </counter><counter name="PAPI_TOT_CYC"> 200 </counter></hpm>'
    )
    inner = f'<regions><region>{counters}<func name="MPI_Alltoall" count="5"> 1 </func></region></regions>'
    log = write_log(tmp_path / "log", [2, 2], extra=counters + inner)
    report = data("report", log)
    assert report["counters"] == {"PAPI_TOT_INS": 600, "PAPI_TOT_CYC": 400}
    assert (report["calls"][0]["seconds"], report["calls"][0]["count"]) == (4, 20)
    assert "1.50 instructions per cycle" in words("report", log)


def test_a_large_log_is_streamed(tmp_path):
    log = write_log(tmp_path / "log", [1.0] * 10_000, command="x" * 1000)
    tracemalloc.start()
    with log.open("rb") as file:
        profile = parse_log(iter(lambda: file.read(1 << 16), b""))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert profile.rank_count == 10_000
    assert peak < log.stat().st_size / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log[: len(log) // 2], "cut short"),
        (lambda log: log.replace("x86_64", "x" * (2 << 20), 1), "a tag is longer than the limit of 1 MiB"),
        (lambda log: log.replace("<hash", "<a>" * 100 + "<hash"), "nested deeper than the limit of 100"),
        (lambda log: log.replace('mpi_size="2"', 'mpi_size="3"'), "expected 3 ranks, found 2"),
        (lambda log: log.replace('mpi_rank="1"', 'mpi_rank="0"'), "rank 0 appears twice"),
        (lambda log: log.replace('wtime="2', 'wtime="x'), "number of 0 or more for wtime"),
        (
            lambda log: log.replace("?>", '?><!DOCTYPE a [<!ENTITY b "c">]>'),
            "entity declarations are refused",
        ),
    ],
)
def test_a_bad_log_is_refused(tmp_path, change, message):
    log = write_log(tmp_path / "log", [1, 1])
    log.write_text(change(log.read_text()))
    with pytest.raises(PerfmonError, match=message):
        text("report", log)


def test_a_banner_in_a_jobs_output(fixtures):
    report = data("report", fixtures / "ipm" / "banner.txt")
    assert (report["real_seconds"], report["rank_count"], report["mpi_share"]) == (20, 4, 0.4)
    assert (report["peak_memory_bytes"], report["flops_per_second"]) == (2 << 30, 12.5e9)
    assert report["lost_seconds"] == pytest.approx(30)
    assert report["ranks"] is report["slow_ranks"] is None
    assert [(call["name"], call["count"]) for call in report["calls"]][:1] == [("MPI_Allreduce", 160)]


def test_a_banner_may_lack_its_closing_line_but_no_call(fixtures, tmp_path):
    lines = (fixtures / "ipm" / "banner.txt").read_text().splitlines(keepends=True)
    (path := tmp_path / "banner").write_text("".join(f"0: {line}" for line in lines[:-2]))
    assert len(data("report", path)["calls"]) == 3
    for kept in range(2, len(lines) - 2):
        path.write_text("".join(lines[:kept]))
        with pytest.raises(PerfmonError, match="cut short"):
            text("report", path)


def test_a_log_past_the_limit_is_refused_unread(tmp_path):
    os.truncate(log := write_log(tmp_path / "log", [1, 1]), 2 << 30)
    with pytest.raises(PerfmonError, match="larger than the limit of 1 GiB"):
        text("report", log)


def test_the_banner_of_ipm_0_98(fixtures, tmp_path):
    whole = fixtures / "ipm" / "banner-0.98.txt"
    report = data("report", whole)
    assert (report["real_seconds"], report["rank_count"], report["mpi_share"]) == (20, 4, 0.4)
    assert (report["command"], report["user_seconds"], report["lost_seconds"]) == (
        "./simulated -n 40",
        76,
        30,
    )
    assert [(call["name"], call["count"]) for call in report["calls"]] == [
        ("MPI_Allreduce", 160),
        ("MPI_Recv", 80),
    ]
    lines = whole.read_text().splitlines(keepends=True)
    (path := tmp_path / "banner").write_text("".join(lines[:9]))
    assert data("report", path)["mpi_share"] == 0.4
    assert "IPM_REPORT=full to learn whether they are in balance" in words("report", path)
    path.write_text("".join(lines[:23]))
    with pytest.raises(PerfmonError, match=r"cut short: expected an IPM 0\.983 banner"):
        text("report", path)


def test_before_and_after(tmp_path):
    before, after = write_log(tmp_path / "a", [15, 1], 20), write_log(tmp_path / "b", [1, 1], 10)
    comparison = data("compare", before, after)
    assert (comparison["findings_gone"], comparison["runs"][1]["speedup"]) == (["straggler"], 2)
    assert "MPI_Alltoall 16 s 2 s -88%" in words("compare", before, after)


@pytest.mark.parametrize(
    ("name", "slow", "causes"),
    [
        ("imbalanced-np2.ipm.xml", [1], ["straggler"]),
        ("balanced-np2.ipm.xml", [], []),
        ("balanced-busy-host-np2.ipm.xml", [], ["communication"]),
        ("imbalanced-np2.banner.txt", None, ["straggler"]),
        ("balanced-np2.banner.txt", None, []),
        ("terse-np2.banner.txt", None, ["straggler"]),
        ("public-v2.0.5-np128.banner.txt", None, ["communication"]),
    ],
)
def test_real_profiles(captures, name, slow, causes):
    report = data("report", captures / "ipm" / name)
    assert (report["slow_ranks"], [finding["cause"] for finding in report["findings"]]) == (slow, causes)
