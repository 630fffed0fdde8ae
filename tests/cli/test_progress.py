"""The bar for long work."""

import os
import pty
import subprocess
import sys

from tests.rigs.waiting import wait_for

WAITS_FOR_A_LINE = """
from perfmon.cli.progress import ProgressBar
with ProgressBar("Reading"):
    input()
"""


def test_work_of_unknown_length_gets_a_bar_after_a_while_and_the_cursor_back():
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def has_shown(text):
        shown.extend(output.read() or b"")
        return text in shown

    command = [sys.executable, "-c", WAITS_FOR_A_LINE]
    environment = os.environ | {"TERM": "xterm"}
    with (
        open(screen, "rb", buffering=0) as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal, env=environment) as process,
    ):
        wait_for(lambda: has_shown(b"Reading"))
        process.communicate(b"\n")
        wait_for(lambda: has_shown(b"\x1b[?25h"))
    os.close(terminal)
