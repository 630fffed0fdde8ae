"""Writes blocks to one file from a daemon thread, so that a sick disk holds up nothing else."""

import fcntl
import os
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from perfmon.errors import PerfmonError
from perfmon.recording import lines
from perfmon.recording.history import KEPT_BYTES, Block
from perfmon.samples import GAP_SOURCE, Sample, Status
from perfmon.units import MIB, duration

QUEUE_BYTES = KEPT_BYTES + MIB  # about an hour of one node
PATIENCE_SECONDS = 3.0  # a disk that takes longer over one call is reported as hung
RETRY_SECONDS = 1.0


class Output:
    """`cut_if_due` is called between writes, and says in how many seconds to call it again.

    With `spare`, what the file holds stays there until `replace` is called.
    """

    def __init__(
        self,
        path: Path,
        overwrite: bool,
        max_bytes: int | None,
        cut_if_due: Callable[[], float],
        *,
        spare: bool = False,
    ) -> None:
        self._spare = spare
        self.path = path
        self.size_bytes = 0
        self.capped = False
        self._max_bytes = max_bytes
        self._cut_if_due = cut_if_due
        self._changed = threading.Condition()
        self._queue: deque[Block] = deque()
        self._queued_bytes = 0
        self._unmarked_loss: Sample | None = None
        self._lost_seconds: float | None = None
        self._error: str | None = None
        self._abandoned = False
        self._busy_since: float | None = None
        self._opened = threading.Event()
        self._closing = threading.Event()
        self._refusal: str | None = f"the disk did not answer in {PATIENCE_SECONDS:g} s"
        self._thread = threading.Thread(target=self._run, args=(overwrite,), name="recorder", daemon=True)
        self._thread.start()
        self._opened.wait(PATIENCE_SECONDS)
        if refusal := self._refusal:
            self._closing.set()
            raise PerfmonError(f"cannot record to {path}: {refusal}")

    @property
    def problem(self) -> str | None:
        busy_since = self._busy_since
        if busy_since is not None and (self._abandoned or time.monotonic() - busy_since >= PATIENCE_SECONDS):
            return f"cannot write {self.path}: the disk does not answer"
        if self._error:
            return f"cannot write {self.path}: {self._error}"
        if self._lost_seconds is not None:
            return f"{self.path} lacks {duration(self._lost_seconds)} that the disk did not take in time"
        return None

    def put(self, block: Block) -> None:
        if self.capped:
            return
        with self._changed:
            self._queue.append(block)
            self._queued_bytes += len(block.packed)
            while self._queued_bytes > QUEUE_BYTES:
                self._drop_oldest()
            self._changed.notify()

    def replace(self) -> None:
        with self._changed:
            self._spare = False
            self._changed.notify()

    def close(self) -> None:
        self._closing.set()
        with self._changed:
            self._changed.notify()
        written = None
        while self._thread.is_alive() and written != self.size_bytes:  # a slow disk may take its time
            written = self.size_bytes
            self._thread.join(PATIENCE_SECONDS)
        self._abandoned = self._thread.is_alive()

    def _drop_oldest(self) -> None:
        block = self._queue.popleft()
        self._queued_bytes -= len(block.packed)
        self._lost_seconds = (self._lost_seconds or 0.0) + block.last_time - block.first_time
        message = "the disk was full or too slow here, and samples were lost"
        self._unmarked_loss = self._unmarked_loss or Sample(
            "", GAP_SOURCE, block.first_time, block.first_wall, None, Status.FAILED, message
        )

    def _run(self, overwrite: bool) -> None:
        try:
            file = _create(self.path, overwrite)
            self._refusal = None
        except FileExistsError:
            self._refusal = "it already exists (--overwrite replaces it)"
            return
        except BlockingIOError:
            self._refusal = "another perfmon is recording to it"
            return
        except OSError as error:
            self._refusal = error.strerror or str(error)
            return
        finally:
            self._opened.set()
        member = lines.pack(lines.HEADER) if self._empty(file) else None
        while member and self._write(file, self._within_cap(member)) and not self.capped:
            member = self._next_member()
        self._busy_since = time.monotonic()
        try:
            os.close(file)
        except OSError as error:  # NFS may tell of a full disk only now
            self._error = error.strerror
        self._busy_since = None

    def _empty(self, file: int) -> bool:
        """False if the file keeps what it holds."""
        try:
            if not os.fstat(file).st_size:
                return True
            with self._changed:
                self._changed.wait_for(lambda: not self._spare or self._closing.is_set())
            if self._spare:
                return False
            os.ftruncate(file, 0)
        except OSError as error:
            self._error = error.strerror
            return False
        return True

    def _next_member(self) -> bytes | None:
        """Wait for one. None when the file is to be closed."""
        while True:
            seconds = self._cut_if_due()
            with self._changed:
                if loss := self._unmarked_loss:
                    self._unmarked_loss = None
                    return lines.pack(lines.encode(loss))
                if self._queue:
                    self._queued_bytes -= len(self._queue[0].packed)
                    return self._queue.popleft().packed
                if self._closing.is_set():
                    return None
                self._changed.wait(seconds)

    def _within_cap(self, member: bytes) -> bytes:
        """As many of its first lines as fit."""
        if self._max_bytes is None or self.size_bytes + len(member) <= self._max_bytes:
            return member
        self.capped = True
        kept = lines.unpack(member).splitlines(keepends=True)
        while kept := kept[: len(kept) * 3 // 4]:
            member = lines.pack(b"".join(kept))
            if self.size_bytes + len(member) <= self._max_bytes:
                return member
        return b""

    def _write(self, file: int, data: bytes) -> bool:
        """Keep trying from where the disk stopped, so that the block ends up whole. False on giving up."""
        while data:
            last_try = self._closing.is_set()
            self._busy_since = time.monotonic()
            try:
                written = os.write(file, data)
            except OSError as error:
                self._error, self._busy_since = error.strerror, None
                if last_try:
                    return False
                self._closing.wait(RETRY_SECONDS)
            else:
                self._error, self._busy_since = None, None
                self.size_bytes += written
                data = data[written:]
        return True


def _create(path: Path, overwrite: bool) -> int:
    if path.is_fifo() or path.is_char_device():  # they hold nothing that could be lost
        return os.open(path, os.O_WRONLY | os.O_NOCTTY)
    file = os.open(path, os.O_WRONLY | os.O_CREAT | (0 if overwrite else os.O_EXCL), 0o600)
    try:
        _lock(file)
        if overwrite and stat.S_IMODE(os.fstat(file).st_mode) & 0o077:
            os.fchmod(file, 0o600)
    except OSError:
        os.close(file)
        raise
    return file


def _lock(file: int) -> None:
    """Raises BlockingIOError if another recorder has the file."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:  # a file system with no locks, as Lustre may be mounted
        pass
