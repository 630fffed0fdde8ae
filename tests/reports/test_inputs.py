import contextlib
import csv
import io
import re
import shutil
import subprocess
import sys
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.errors import PerfmonError
from tests.rigs.ipm_log import write_log
from tests.rigs.reporting import call, text

SAMPLES = ("ipm/banner.txt", "sambatune/section_report.csv", "ear/job.txt", "ear/nodes.txt", "ear/nodes.csv")
FORMATS = ("text", "json", "csv", "html")


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b"<html></html>", bytes(range(256)), b"real 1.0\nuser 0.5\n", None]
)
def test_a_foreign_file_gets_one_line(tmp_path, content):
    path = tmp_path / "file"
    if content is not None:
        path.write_bytes(content)
    done = subprocess.run([sys.executable, "-m", "perfmon", "report", path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(rf"perfmon: .*{path}: .*(expected|No such file).*\n", done.stderr)


@given(st.data())
def test_damage_never_crashes_a_reader(fixtures, tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "damaged"
    for name in (*SAMPLES, None):
        original = (fixtures / name if name else write_log(path, [9, 1])).read_text()
        pieces = re.split(r"(\d+(?:\.\d+)?)", original)
        for _ in range(data.draw(st.integers(1, 4))):
            odd = st.sampled_from(
                ["", "0", "-1", "1e308", "1e-320", "nan", "inf", "9" * 40, '"', "\n", ";", ","]
            )
            pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(odd | st.text(max_size=3))
        path.write_text("".join(pieces))
        with contextlib.suppress(PerfmonError):
            assert text("report", path, "--full", "--format", data.draw(st.sampled_from(FORMATS)))


def test_a_pipe_can_be_read(fixtures):
    command = [sys.executable, "-m", "perfmon", "report", "/dev/stdin"]
    done = subprocess.run(command, input=(fixtures / "ear" / "job.txt").read_bytes(), capture_output=True)
    assert b"160 kJ" in done.stdout


def test_other_peoples_text_stays_text(fixtures, tmp_path):
    path = tmp_path / "sections"
    path.write_text((fixtures / SAMPLES[1]).read_text().replace("Backward", "=1+1<script>\x1b[2J"))
    assert all("\x1b" not in text("report", path, "--format", form) for form in FORMATS)
    assert "<script" not in text("report", path, "--format", "html")
    assert next(csv.DictReader(io.StringIO(text("report", path, "--format", "csv"))))["type"][0] == "'"


def test_the_output_file(fixtures, tmp_path):
    source = shutil.copy(fixtures / SAMPLES[0], tmp_path)
    for page in (tmp_path / "page.html", tmp_path / "page.HTM"):
        assert text("report", source, "-o", page) == ""
        assert page.read_text().startswith("<!DOCTYPE html>")
    assert call("report", source, "-o", source).exit_code == 2
    with pytest.raises(PerfmonError, match="cannot write"):
        call("report", source, "-o", tmp_path / "missing" / "page.html")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(tmp_path):
    log = write_log(tmp_path / "log", [9, 9, 1], command=escape('<img src="x">'))
    text("report", log, "-o", page := tmp_path / "page.html")
    assert not re.search(r"https?:|url\(|@import", page.read_text())
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    dom = subprocess.run(
        ["chromium", *options, "--dump-dom", page], capture_output=True, text=True, timeout=90
    ).stdout
    assert (dom.count("<svg"), dom.count("<img")) == (2, 0)
    assert "Rank 2 arrives late" in dom
