"""Small reads of /proc and /sys. What vanished or may not be read comes back empty or None."""

import os
import resource
import time
from typing import NamedTuple

TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
_KERNEL_THREAD = 0x00200000


def read_bytes(path: str, limit: int = 4096) -> bytes:
    """One read, which is all that a process's files need."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, limit)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def read_text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def read_int(path: str) -> int | None:
    text = read_bytes(path).strip()
    return int(text) if text.isdigit() else None


def read_fields(path: str) -> dict[str, int]:
    """A file of "name value" or "name: value kB" lines."""
    rows = (line.split() for line in read_text(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}


def list_folder(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


class KeptOpen:
    """Files that are read ten times a second, where opening would cost more than reading."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}
        self._room = min(512, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2 - 32)

    def read(self, path: str) -> bytes:
        try:
            descriptor = self._descriptors.get(path)
            if descriptor is None:
                if len(self._descriptors) >= self._room:
                    return read_bytes(path)
                descriptor = self._descriptors[path] = os.open(path, os.O_RDONLY)
            return os.pread(descriptor, 1024, 0)
        except OSError:
            if path in self._descriptors:  # its thread has ended
                os.close(self._descriptors.pop(path))
            return b""

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    user_seconds: float
    system_seconds: float
    threads: int
    started: float
    resident_bytes: int
    is_user_process: bool  # not a kernel thread, a zombie or another process's thread


def parse_stat(data: bytes) -> Stat | None:
    # The name may hold anything, brackets and spaces too, so cut at the last bracket.
    head, _, tail = data.rpartition(b") ")
    fields = tail.split(None, 36)
    try:
        return Stat(
            head.partition(b"(")[2].decode(errors="replace"),
            fields[0].decode(),
            int(fields[1]),
            int(fields[11]) / TICKS,
            int(fields[12]) / TICKS,
            int(fields[17]),
            int(fields[19]) / TICKS,
            int(fields[21]) * PAGE,
            fields[0] != b"Z" and fields[35] != b"-1" and not int(fields[6]) & _KERNEL_THREAD,
        )
    except (IndexError, ValueError):
        return None


def stat(pid: int) -> Stat | None:
    return parse_stat(read_bytes(f"/proc/{pid}/stat"))


def reaped_seconds(pid: int) -> float:
    """The CPU time of the children that a process has waited for."""
    fields = read_bytes(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
    return sum(map(int, fields[13:15])) / TICKS


def owner(pid: int) -> int | None:
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None


def cpu_ms(pid: int) -> int | None:
    """The CPU time of all of a process's threads, from its clock: one system call and no file."""
    try:
        return time.clock_gettime_ns((~pid << 3) | 2) // 1_000_000
    except (OSError, OverflowError):
        return None


def children(pid: int, *, all_threads: bool) -> list[int]:
    threads = list_folder(f"/proc/{pid}/task") if all_threads else [str(pid)]
    return [
        int(child)
        for thread in threads
        for child in read_bytes(f"/proc/{pid}/task/{thread}/children", 1 << 16).split()
    ]


class Io(NamedTuple):
    sent: int
    read: int
    written: int


def io(pid: int) -> Io | None:
    words = read_bytes(f"/proc/{pid}/io").split()
    return Io(int(words[3]), int(words[9]), int(words[11])) if len(words) > 11 else None


class Schedule(NamedTuple):
    """A thread's life so far, from its `schedstat`."""

    running_ns: int
    queued_ns: int  # waiting for a core
    runs: int

    @property
    def running_ms(self) -> int:
        return self.running_ns // 1_000_000

    @property
    def queued_ms(self) -> int:
        return self.queued_ns // 1_000_000


def parse_schedule(data: bytes) -> Schedule | None:
    words = data.split()
    return Schedule(int(words[0]), int(words[1]), int(words[2])) if len(words) == 3 else None


def open_files(pid: int) -> list[str] | None:
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return None
    targets = []
    for descriptor in descriptors:
        try:
            targets.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
        except OSError:
            continue
    return targets


def last_pid() -> int:
    words = read_bytes("/proc/loadavg").split()
    return int(words[-1]) if words else 0


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
