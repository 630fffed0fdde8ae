import re

import pytest

from perfmon.lessons.catalogue import lessons
from perfmon.lessons.score import Mark, Score
from perfmon.recording.reader import Recording
from perfmon.ui import quiz
from perfmon.ui.quiz_reasons import SIGNS
from tests.rigs.screens import dashboard, session_at, synchronous
from tests.rigs.terminal import Terminal
from tests.rigs.workloads import PERFMON


def question(offset, **options):
    return session_at(Recording(lessons()["too-few-workers"]), offset, quizzing=True, **options)


@pytest.mark.parametrize(
    ("offset", "picked", "mark"),
    [
        (5, "healthy", Mark.RIGHT),
        (5, "too-few-workers", Mark.WRONG),
        (24, "too-few-workers", Mark.RIGHT),
        (24, "healthy", Mark.WRONG),
    ],
)
def test_an_answer_is_judged_on_its_own_moment(offset, picked, mark):
    assert quiz.judge(picked, question(offset).true_frame()).mark is mark


def test_naming_a_stall_before_perfmon_does_is_right():
    session = question(0)
    (episode,) = session.playback.episodes
    session.playback.seek(episode.start)
    session.playback.step(forward=True)
    frame = session.true_frame()
    assert "too-few-workers" not in [finding.cause for finding in frame.node.findings]
    assert quiz.judge("too-few-workers", frame).mark is Mark.RIGHT


@pytest.mark.parametrize(("picked", "mark"), [("hang", Mark.RIGHT), ("healthy", Mark.WRONG)])
def test_a_hang_may_be_named_while_it_still_reads_as_a_straggler(picked, mark):
    frame = session_at(Recording(lessons()["hang"]), 18, quizzing=True).true_frame()
    assert frame.node.findings[0].cause == "straggler"
    assert quiz.judge(picked, frame).mark is mark


def test_every_answer_has_its_signs():
    assert SIGNS.keys() == quiz.ANSWERS.keys()


@synchronous
async def test_a_wrong_pick_is_told_why_with_the_screens_figures():
    async with dashboard(question(24, score=Score(3)), (80, 24)) as user:
        assert "1 of 3" in user.text
        await user.click("a answer")
        words = " ".join((await user.click("too-few-cores")).split())
        assert " NO " in user.text and "Why not too-few-cores?" in words and "Score so far: 0 of 1" in words
        assert re.search(r"1 worker: running (9\d|100)%, queued \d%", words) and "next question" in words


@synchronous
async def test_the_moment_is_that_at_which_the_question_was_opened():
    session = question(0)
    async with dashboard(session, (80, 24)) as user:
        assert "too early" in await user.press("a")
        await user.press("right", "a")
        session.playback.seek(float("inf"))
        assert " RIGHT " in await user.press("enter") and "Final score: 1 of 1" in user.text
        assert "HEALTHY" in await user.press("escape") and "next question" not in user.text


def test_a_quiz_of_two_questions_ends_with_its_score():
    command = [*PERFMON, "demo", "too-few-workers", "--start", 20, "--questions", 2]
    with Terminal(command, (80, 24)) as terminal:
        for question_number, last_key in ((1, "n"), (2, "q")):
            terminal.wait_for(f"{question_number} of 2: What limits", "a answer")
            terminal.press("a")
            terminal.wait_for("nothing is wrong")
            terminal.press("down", "\r")
            terminal.wait_for("The answer", f" of {question_number}")
            terminal.press(last_key)
        assert terminal.wait_for_exit() == 0 and terminal.is_restored
        assert re.search(r"You scored (1|1\.5|2) of 2", terminal.text)
