"""Calls `report` and `compare` in this process, which is quicker than starting perfmon each time."""

import json

from click.testing import CliRunner

from perfmon.cli.main import perfmon


def call(*arguments, locale="C.UTF-8"):
    return CliRunner(env={"LC_ALL": locale}).invoke(
        perfmon, [str(word) for word in arguments], catch_exceptions=False
    )


def text(*arguments):
    result = call(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def words(*arguments):
    """The text as one line, however it was wrapped."""
    return " ".join(text(*arguments).replace("▌", "").split())


def data(*arguments):
    return json.loads(text(*arguments, "--format", "json"))


def fits_one_screen(output):
    lines = output.splitlines()
    return len(lines) < 24 and max(map(len, lines)) <= 80
