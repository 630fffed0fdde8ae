"""Runs a program on a real pseudo-terminal, and shows what a terminal would."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import time

import psutil
import pyte

KEYS = {
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
}


class Terminal:
    def __init__(self, command, size=(100, 30), environment=None, controlling=True, **options):
        self.master, self.slave = os.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.output = bytearray()
        self._shown = 0
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self.resize(*size)
        base = {"PATH": os.environ["PATH"], "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=base | (environment or {}),
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if controlling else None,
            **{"stdin": self.slave, "stdout": self.slave, "stderr": self.slave} | options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        for descriptor in filter(None, (self.master, self.slave)):
            os.close(descriptor)
        self.master = self.slave = None

    def resize(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self._screen.resize(rows, columns)

    def press(self, *keys):
        for key in keys:
            os.write(self.master, key if isinstance(key, bytes) else KEYS.get(key, key).encode())

    def read(self, seconds=0.05):
        """Take what has been written, waiting that long for the first of it."""
        while select.select([self.master], [], [], seconds)[0]:
            self.output += os.read(self.master, 1 << 16)
            seconds = 0

    @property
    def text(self):
        self._stream.feed(bytes(self.output[self._shown :]))
        self._shown = len(self.output)
        return "\n".join(line.rstrip() for line in self._screen.display)

    def wait_for(self, *wanted, seconds=30.0):
        """Until the screen has all of those texts, or those functions of its text hold."""
        deadline = time.monotonic() + seconds
        while not all(each(self.text) if callable(each) else each in self.text for each in wanted):
            assert time.monotonic() < deadline, f"never saw {wanted}:\n{self.text}"
            self.read()
        return self.text

    def wait_for_exit(self, seconds=20.0):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"still running:\n{self.text}"
            self.read()
        self.read(0)
        return self.process.returncode

    def is_restored(self):
        """Its modes are as they were, and every screen mode that was switched has been switched back."""
        switched = ((b"1049h", b"1049l"), (b"25l", b"25h"), (b"1003h", b"1003l"), (b"7l", b"7h"))
        undone = all(
            self.output.rfind(b"\x1b[?" + on) <= self.output.rfind(b"\x1b[?" + off) for on, off in switched
        )
        return undone and termios.tcgetattr(self.slave) == self.modes
