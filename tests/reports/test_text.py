import pytest

from perfmon.reports.document import Chart, Document, Verdict
from perfmon.reports.figures import digits, seconds
from perfmon.reports.render.text import render_text
from perfmon.samples.devices import Gpus
from tests.rigs.ipm_log import write_log
from tests.rigs.made_up import gpu, process, table
from tests.rigs.reporting import call, text


def shown(title="run", evidence=(), blocks=()):
    document = Document("recording", title, "sim", Verdict("Slow", evidence), list(blocks), {})
    return render_text(document, full=True).splitlines()


def test_figures():
    assert [digits(value) for value in (0.00006, 0.0000123456, 0.5, 6000)] == [
        "0.00006",
        "0.0000123",
        "0.5",
        "6,000",
    ]
    assert [seconds(value) for value in (599, 1234.4, 3599.9)] == ["599 s", "0:20:34", "1:00:00"]


def test_lines_break_between_phrases():
    phrases = ["the trainer waits for data 66%", "1 worker at 101% CPU", "0.9 of 2 allowed cores free"]
    assert shown(evidence=phrases)[2:] == [f"▌ {phrases[0]} · {phrases[1]}", f"▌ {phrases[2]}"]


def test_a_long_command_loses_its_folders_before_its_name():
    assert shown(f"python /home/{'deep/' * 20}train.py --to=a/b")[0] == "python train.py --to=a/b · sim"
    assert shown("python /home/train.py")[0] == "python /home/train.py · sim"


def test_a_plot_has_round_ticks_from_zero_and_keeps_its_gaps():
    points = [(0, 7.3), (4, 7.3), (5, None), (6, 7.3), (10, 7.3)]
    lines = shown(blocks=[Chart("Cores", "seconds", "cores", {"busy": points})])
    assert [line.partition("┤")[0].strip() for line in lines if "┤" in line] == ["8", "6", "4", "2", "0"]
    assert lines[-2].split() == ["0", "2", "4", "6", "8", "10"]
    (drawn,) = (line[2:-1] for line in lines if "●●" in line)
    assert len(drawn.split()) == 2


def test_only_the_axis_that_is_asked_for_is_logarithmic():
    lines = shown(blocks=[Chart("Sizes", "bytes", "seconds", {"call": [(8, 0), (800, 2)]}, log_x=True)])
    assert lines[-2].split() == ["1", "10", "100", "1,000"]
    assert any(line.strip().startswith("0┤") and "●" in line for line in lines)


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_the_c_locale_gets_ascii(fixtures, tmp_path, options):
    log, run = write_log(tmp_path / "log", range(1, 9)), fixtures / "runs" / "one-worker.jsonl.gz"
    for arguments in (["report", log], ["report", run], ["compare", log, run]):
        output = call(*arguments, *options, locale="C").stdout
        assert output.isascii() and "?" not in output
        assert len(output) == len(call(*arguments, *options).stdout)


def test_a_plot_marks_the_stall_on_its_time_axis(record):
    path = record(
        lambda second, node: [Gpus((gpu(0, 97 if second < 50 else 30),)), *table(second, process(10))]
    )
    lines = text("report", path, "--full").splitlines()
    rule = next(line for line in lines if "└" in line).strip()
    assert rule.index("━") / len(rule) == pytest.approx(0.5, abs=0.04)
    assert rule.endswith("━┘")
    assert "● busy   ━ stall" in lines
