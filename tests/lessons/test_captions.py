import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.errors import PerfmonError
from perfmon.lessons.captions import captions_beside, parse_captions

CLEAN = "title: A run\n0:05 Look left.\n1:00 Now look right, and up.\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        "A run\n# a remark\n60\tNow look right,\n  and up.\n5s - Look left.\n",
        'Title: A run;\n00:00:05;Look left.\n00:01:00;"Now look right, and up."\n;\n',
        "0:05\n  Look left.\n1min: Now look right,\nand up.\ntitle: A run\n",
    ],
)
def test_captions_as_people_save_them(tmp_path, saved):
    (tmp_path / "run.captions").write_bytes(saved.encode())
    captions = captions_beside(tmp_path / "run.jsonl.gz")
    assert captions == parse_captions(CLEAN) and (captions.at(1), captions.at(30)) == (None, "Look left.")


@pytest.mark.parametrize(
    ("content", "why"), [(CLEAN.encode("utf-16"), "UTF-8"), (b"x" * 300_000, "larger"), (b"Hello\n", "0:10")]
)
def test_unusable_captions_say_why(tmp_path, content, why):
    (tmp_path / "run.captions").write_bytes(content)
    with pytest.raises(PerfmonError, match=why):
        captions_beside(tmp_path / "run.jsonl.gz")


@pytest.mark.parametrize(
    ("line", "why"),
    [
        *(
            (f"{time} Look.", "not a time")
            for time in ("1:3O", "O:10", "0:O3", "1:75", "1::30", "-0:05", "9sec")
        ),
        ("0:03", "no caption"),
        ("60 Again.", "same time as line 3"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, why):
    (tmp_path / "run.captions").write_text(f"{CLEAN}\n{line}\n2:00 The end.\n")
    with pytest.raises(PerfmonError, match=rf"run\.captions, line 5: .*{why}"):
        captions_beside(tmp_path / "run.jsonl.gz")


def test_words_that_begin_with_a_digit_are_no_mistake():
    captions = parse_captions("3D U-Net\n0:05 It is\n2x slower.\nNB: it's fine.\n  1:75 is a ratio.")
    assert captions.title == "3D U-Net" and len(captions.timed) == 1 and not captions.mistakes


@given(st.text("0123456789:.hms ab\n\t;", max_size=80))
def test_captions_come_in_order(typed):
    starts = [start for start, _ in parse_captions(typed).timed]
    assert starts == sorted(starts)
