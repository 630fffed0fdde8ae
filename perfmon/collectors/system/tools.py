"""Finds vendors' tools, runs them once, or follows one that keeps printing."""

import asyncio
import codecs
import fcntl
import os
import shlex
import shutil
import struct
import termios
import time
import tty
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from perfmon.collectors.base import Absent, Failed, Notes
from perfmon.collectors.system import children

T = TypeVar("T")

PATIENCE_SECONDS = 5.0  # how much later than its interval a tool may print
COLUMNS = 4096  # sntilestat cuts commands to the terminal's width
KEPT_CHARACTERS = 600  # of output that made no sense


def find(name: str, folder: str | None = None) -> str:
    """The tool on PATH or in its vendor's folder. Raises Absent."""
    path = shutil.which(name) or (folder and shutil.which(name, path=folder))
    if not path:
        raise Absent(f"no {name} on PATH" + (f" or in {folder}" if folder else ""))
    return path


async def run(argv: Sequence[str], notes: Notes) -> children.Output:
    """Cancelling the call kills the tool."""
    notes.running(shlex.join(argv))
    return await children.run(argv)


def not_understood(output: children.Output, notes: Notes) -> Failed:
    notes.not_understood = (output.stdout + output.stderr).strip()[:KEPT_CHARACTERS]
    return Failed(output.complaint())


class Ended(Failed):
    """A followed tool has ended, and all its output has been read."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Stream:
    """The lines of a long-running tool, from both stdout and stderr.

    It writes to a pseudo-terminal, because a program holds back what it writes to a pipe.
    """

    def __init__(self, argv: Sequence[str], notes: Notes) -> None:
        self.complaint = ""  # the first line that made no sense since the last that did
        self._argv, self._notes = argv, notes
        self._child: asyncio.subprocess.Process | None = None
        self._terminal: int | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._lines: deque[str] = deque()
        self._partial = ""

    async def start(self) -> None:
        self._notes.running(shlex.join(self._argv))
        self._terminal, theirs = os.openpty()
        try:
            os.set_blocking(self._terminal, False)
            tty.setraw(theirs)
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 1000, COLUMNS, 0, 0))
            environment = os.environ | {"TERM": "dumb", "COLUMNS": str(COLUMNS)}
            self._child = await children.spawn(self._argv, stdout=theirs, stderr=theirs, env=environment)
        finally:
            os.close(theirs)

    def put_back(self, line: str) -> None:
        self._lines.appendleft(line)

    async def line(self, timeout: float) -> str | None:
        """The next line, or None after that many seconds of silence. Raises Ended."""
        while not self._lines:
            assert self._terminal is not None
            try:
                data = os.read(self._terminal, 1 << 16)
            except BlockingIOError:
                if not await self._readable(self._terminal, timeout):
                    return None
                continue
            except OSError:  # how a terminal says that its other end has closed
                data = b""
            if not data and not self._partial:
                raise await self._ended()
            *lines, self._partial = (self._partial + self._decoder.decode(data or b"\n")).split("\n")
            self._lines += lines
            if len(self._partial) > children.LINE_LIMIT:
                raise Failed("it printed a line of more than 1 MiB")
            await asyncio.sleep(0)  # a tool that floods must not keep the loop to itself
        return self._lines.popleft().rstrip("\r")

    def skip(self, line: str) -> None:
        """Keep a line that made no sense, for messages and for `perfmon doctor`."""
        if not line.strip():
            return
        if not self.complaint:
            self.complaint, self._notes.not_understood = line.strip()[:200], ""
        if len(self._notes.not_understood) < KEPT_CHARACTERS:
            self._notes.not_understood += line[:KEPT_CHARACTERS] + "\n"

    @staticmethod
    async def _readable(descriptor: int, timeout: float) -> bool:
        loop = asyncio.get_running_loop()
        ready: asyncio.Future[None] = loop.create_future()
        loop.add_reader(descriptor, lambda: None if ready.done() else ready.set_result(None))
        try:
            await asyncio.wait([ready], timeout=timeout)
        finally:
            loop.remove_reader(descriptor)
        return ready.done()

    async def _ended(self) -> Ended:
        assert self._child
        status = await self._child.wait()
        return Ended(
            self.complaint or f"{os.path.basename(self._argv[0])} {children.how_it_ended(status)}", status
        )

    def close(self) -> None:
        if self._child:
            children.end(self._child)
        if self._terminal is not None:
            asyncio.get_running_loop().remove_reader(self._terminal)
            os.close(self._terminal)
        self._child = self._terminal = None


async def _line_if_any(stream: Stream, timeout: float) -> str | None:
    """The rows that came before a tool ended still make an interval."""
    try:
        return await stream.line(timeout)
    except Ended:
        return None


class Rounds(Generic[T]):
    """Gathers a tool's rows, one for each device in rising order, into intervals.

    An interval ends with the last device, so that it never waits for the next one's first row.
    """

    def __init__(self, rank: Callable[[T], tuple[int, ...]]) -> None:
        self._rank = rank
        self._last: tuple[int, ...] | None = None

    async def next(
        self, stream: Stream, parse: Callable[[str], Sequence[T] | None], interval: float
    ) -> list[T]:
        """`parse` gives None for a line that makes no sense, and may give a whole interval at once."""
        rows: list[T] = []
        limit = interval + PATIENCE_SECONDS
        give_up = time.monotonic() + limit
        pause = 0.2 if self._last is None else 0.8  # the silence after which no more rows will come
        while not rows or self._rank(rows[-1]) != self._last:
            line = await (_line_if_any(stream, pause) if rows else stream.line(give_up - time.monotonic()))
            if line is None or time.monotonic() > give_up:
                if not rows:
                    raise Failed(stream.complaint or f"no answer in {limit:g} s")
                break
            parsed = parse(line)
            if parsed is None:
                stream.skip(line)
            if not parsed:
                continue
            stream.complaint = ""
            if len(parsed) > 1:
                return list(parsed)
            rank = self._rank(parsed[0])
            if rows and rank <= self._rank(rows[-1]):
                stream.put_back(line)
                break
            if not rows and self._last is not None and rank > self._last:
                self._last = rank  # the late end of the interval before
            else:
                rows += parsed
        self._last = max(self._last or (), self._rank(rows[-1]))
        return rows
