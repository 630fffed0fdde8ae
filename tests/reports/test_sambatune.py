import csv
import io

import pytest

from perfmon.errors import PerfmonError
from tests.rigs.reporting import data, fits_one_screen, text, words


@pytest.fixture
def sample(fixtures):
    return fixtures / "sambatune" / "section_report.csv"


def saved(sample, delimiter, cell=str):
    out = io.StringIO()
    rows = list(csv.reader(io.StringIO(sample.read_text())))
    csv.writer(out, delimiter=delimiter).writerows([rows[0], *(map(cell, row) for row in rows[1:])])
    return out.getvalue()


def test_the_hot_spot_and_the_time_outside(sample):
    report = data("report", sample)
    assert (report["slowest_section"], report["end_to_end_seconds"]) == (2, 0.01)
    assert report["outside_sections_seconds"] == pytest.approx(0.003)  # a section's chips work side by side
    assert [(section["id"], section["chip"]) for section in report["sections"]] == [
        (2, 0),
        (2, 1),
        (0, 0),
        (1, 0),
    ]
    assert report["sections"][0]["bandwidths"]["measured PCIe BW, GB/s"] == 0.25
    assert "Section 2 (Backward) is the hot spot: 4 ms" in words("report", sample)
    assert "the highest of any section (DDR total GB/s: 118)" in words("report", sample)
    assert fits_one_screen(text("report", sample))


@pytest.mark.parametrize(
    "save",
    [
        lambda sample: saved(sample, "\t"),
        lambda sample: saved(sample, ";", lambda cell: cell.translate(str.maketrans(",.", ".,"))),
        lambda sample: saved(sample, ";", lambda cell: cell.replace(",", "").replace(".", ",")),
        lambda sample: saved(sample, ";", lambda cell: cell.translate(str.maketrans(",.", "\u202f,"))),
        lambda sample: "\ufeffRun 7\n\n" + saved(sample, ",") + ",,,,\nTotal,1,,Forward,9,9,9,9,9\n",
    ],
)
def test_the_same_table_saved_in_other_ways(sample, tmp_path, save):
    (path := tmp_path / "saved").write_text(save(sample))
    report = data("report", path)
    report.pop("notes", None)  # of the title and the total
    assert report == data("report", sample)


def test_utilisation_in_percent(sample, tmp_path):
    in_percent = {"0.05": "5", "0.10": "10", "0.20": "20", "0.30": "30", "0.50": "50"}
    (path := tmp_path / "saved").write_text(saved(sample, ",", lambda cell: in_percent.get(cell, cell)))
    assert data("report", path) == data("report", sample)


def test_the_output_folder(sample, tmp_path):
    with pytest.raises(PerfmonError, match="expected SambaTune's output"):
        text("report", tmp_path)
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / sample.name).write_text(sample.read_text())
    assert data("report", tmp_path)["slowest_section"] == 2


def test_a_file_cut_anywhere_is_refused(sample, tmp_path):
    whole, path = sample.read_text(), tmp_path / "cut"
    for length in range(1, whole.index("0.010000") + 8, 7):
        path.write_text(whole[:length])
        with pytest.raises(PerfmonError, match="expected"):
            text("report", path)


def test_an_ambiguous_figure_is_not_guessed(tmp_path):
    (path := tmp_path / "saved").write_text(
        "section_id;section type;latency (ms)\n0;Forward;1,250\n;End2End;2,500\n"
    )
    with pytest.raises(PerfmonError, match="line 3: 2,500 may hold a decimal mark"):
        text("report", path)


def test_two_reports(sample, tmp_path):
    (after := tmp_path / "after").write_text(sample.read_text().replace("0.010000", "0.008000"))
    assert "End to end 10 ms 8 ms -20%" in words("compare", sample, after)
    assert data("compare", sample, after)["findings_gone"] == ["outside-sections"]


def test_the_documented_example(captures):
    report = data("report", captures / "sambatune")
    assert (report["slowest_section"], report["end_to_end_seconds"]) == (1, 0.00867)
    assert "76% of the time is outside any section" in words("report", captures / "sambatune")


def test_the_time_outside_leads_where_it_is_the_larger(sample, tmp_path):
    (path := tmp_path / "saved").write_text(sample.read_text().replace("0.010000", "0.028000"))
    assert data("report", path)["summary"] == "75% of the time is outside any section"
    assert "Also Section 2 (Backward) is the hot spot: 4 ms" in words("report", path)
