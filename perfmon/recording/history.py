"""The newest samples, packed into blocks in memory. The dashboard rewinds through them."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from perfmon.recording import lines
from perfmon.samples import Sample
from perfmon.units import MIB

BLOCK_SECONDS = 4.5  # five rounds at the default interval, and time to write them within 5 s
BLOCK_BYTES = MIB // 4  # unpacked; many nodes reach this first
FULL_BLOCK_LEVEL = 3  # and then the usual level would take a quarter of the viewer's time
KEPT_BYTES = 3 * MIB


class Block(NamedTuple):
    packed: bytes
    first_time: float
    last_time: float
    first_wall: float
    numbers: range  # of its samples, counting from the first that was ever added


class History:
    """A Source over the kept blocks and the open one. Any thread may use it."""

    def __init__(self, keep_seconds: float) -> None:
        self._keep_seconds = keep_seconds
        self._lock = threading.RLock()
        self._subscriber: Callable[[Block], None] | None = None
        self._blocks: deque[Block] = deque()
        self._kept_bytes = 0
        self._open: list[bytes] = []
        self._open_bytes = 0
        self._open_number = 0
        self._opened_at = 0.0
        self._first_time = self._last_time = self._first_wall = 0.0  # of the open block

    def add(self, sample: Sample, line: bytes) -> None:
        with self._lock:
            if self._open_bytes >= BLOCK_BYTES or sample.time - self._first_time >= BLOCK_SECONDS:
                self.cut()
            if not self._open:
                self._opened_at = time.monotonic()
                self._first_time = self._last_time = sample.time
                self._first_wall = sample.wall
            # Samples from several nodes arrive slightly out of order.
            self._first_time = min(self._first_time, sample.time)
            self._last_time = max(self._last_time, sample.time)
            self._open.append(line)
            self._open_bytes += len(line)

    def cut(self) -> None:
        """Close the open block."""
        with self._lock:
            if not self._open:
                return
            numbers = range(self._open_number, self._open_number + len(self._open))
            level = FULL_BLOCK_LEVEL if self._open_bytes >= BLOCK_BYTES else lines.PACKING_LEVEL
            packed = lines.pack(b"".join(self._open), level)
            block = Block(packed, self._first_time, self._last_time, self._first_wall, numbers)
            self._open, self._open_bytes, self._open_number = [], 0, numbers.stop
            if self._keep_seconds:
                self._keep(block)
            if self._subscriber:
                self._subscriber(block)

    def cut_if_due(self) -> float:
        """Close the open block if it is old enough. Returns the seconds until one next may be."""
        with self._lock:
            left = self._opened_at + BLOCK_SECONDS - time.monotonic()
            if self._open and left > 0:
                return left
            self.cut()
            return BLOCK_SECONDS

    def subscribe(self, subscriber: Callable[[Block], None]) -> None:
        """Give `subscriber` every kept block, and then each new one."""
        with self._lock:
            for block in self._blocks:
                subscriber(block)
            self._subscriber = subscriber

    def unsubscribe(self) -> None:
        with self._lock:
            self.cut()
            self._subscriber = None

    def forget(self) -> None:
        with self._lock:
            self.cut()
            self._blocks.clear()
            self._kept_bytes = 0

    def span(self) -> tuple[float, float]:
        """Both are 0 before the first sample."""
        with self._lock:
            return self._blocks[0].first_time if self._blocks else self._first_time, self._last_time

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        """Samples that are added meanwhile are included: the stream ends when it has caught up."""
        since = since or 0.0
        with self._lock:
            wanted = (block.numbers.start for block in self._blocks if block.last_time >= since)
            number = next(wanted, self._open_number)
        while True:
            first_number, found = self._lines_from(number)
            if not found:
                return
            samples = [sample for sample in lines.decode(b"".join(found)) if sample and sample.time >= since]
            if first_number > number and samples:
                yield lines.gap(samples[0], "the history no longer holds what came before this")
            yield from samples
            number = first_number + len(found)

    def _lines_from(self, number: int) -> tuple[int, list[bytes]]:
        """The rest of the block that holds that sample, or else the oldest, and where the lines begin."""
        with self._lock:
            block = next((block for block in self._blocks if number < block.numbers.stop), None)
            if block is None:
                number = max(number, self._open_number)
                return number, self._open[number - self._open_number :]
        number = max(number, block.numbers.start)
        return number, lines.unpack(block.packed).splitlines(keepends=True)[number - block.numbers.start :]

    def _keep(self, block: Block) -> None:
        self._blocks.append(block)
        self._kept_bytes += len(block.packed)
        oldest_wanted = block.last_time - self._keep_seconds
        while self._blocks and (self._kept_bytes > KEPT_BYTES or self._blocks[0].last_time < oldest_wanted):
            self._kept_bytes -= len(self._blocks.popleft().packed)
