"""Runs the user's command in the background, so that sampling never waits for it."""

import contextlib
import logging
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import IO

from perfmon.collectors.system.children import how_it_ended
from perfmon.text import plural

AT_ONCE = 4
MOST_WAITING = 256  # in a large job, thousands of ranks may stall in the same second
COMMAND_SECONDS = 60.0
EXIT_SECONDS = 3.0  # less than schedulers allow between SIGTERM and SIGKILL

log = logging.getLogger(__name__)


class CommandRunner:
    """The shell sees `command` alone. `complain` is called from other threads."""

    def __init__(
        self,
        command: str,
        complain: Callable[[str], None],
        *,
        stdout: int | IO[str] | None = None,
        stderr: int | IO[str] | None = None,
        seconds: float = COMMAND_SECONDS,
    ) -> None:
        self._command = command
        self._complain = complain
        self._stdout, self._stderr = stdout, stderr
        self._seconds = seconds
        self._waiting: queue.Queue[bytes | None] = queue.Queue()
        self._workers: list[threading.Thread] = []
        self._is_skipping = False

    def submit(self, standard_input: bytes) -> None:
        is_full = self._waiting.qsize() >= MOST_WAITING
        if is_full and not self._is_skipping:
            self._fail(f"is skipped for some findings, since {MOST_WAITING} are waiting for it")
        self._is_skipping = is_full
        if is_full:
            return
        self._waiting.put(standard_input)
        if len(self._workers) < AT_ONCE:
            self._workers.append(threading.Thread(target=self._work, name="on-finding", daemon=True))
            self._workers[-1].start()

    def close(self) -> None:
        """Wait a little. A command that still runs then is left to finish: it may be sending the mail."""
        for _ in self._workers:
            self._waiting.put(None)
        deadline = time.monotonic() + EXIT_SECONDS
        for worker in self._workers:
            worker.join(max(0.0, deadline - time.monotonic()))
        never_run = 0
        with contextlib.suppress(queue.Empty):
            while self._waiting.get_nowait() is not None:
                never_run += 1
        if never_run:
            self._fail(f"was not run for {plural(never_run, 'finding')}, as perfmon has ended")

    def _work(self) -> None:
        for standard_input in iter(self._waiting.get, None):
            try:
                self._run(standard_input)
            except OSError as error:
                self._fail(f"cannot be run: {error.strerror}")

    def _run(self, standard_input: bytes) -> None:
        with subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=self._stdout,
            stderr=self._stderr,
            start_new_session=True,  # away from the terminal, and so that its children can be ended with it
        ) as child:
            try:
                child.communicate(standard_input, self._seconds)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                self._fail(f"was ended after {self._seconds:g} s")
                return
        if child.returncode:
            self._fail(how_it_ended(child.returncode))

    def _fail(self, what: str) -> None:
        message = f"the --on-finding command {what}"
        log.warning("%s", message)
        self._complain(message)
