"""Where a thread sleeps: from `wchan` or, on kernels that leave that blank, from its system call."""

import os
import platform
import threading
import time
from functools import cache

from perfmon.collectors.system import procfs

WCHAN_TRIES, WCHAN_TRY_SECONDS = 20, 0.002  # until the thread that is tested has fallen asleep
_READ = "read"

# The calls that a thread may sleep in, under names that `model.waits` knows.
_CALL_NUMBERS = {
    "x86_64": {
        _READ: (0, 19),
        "sys_poll": (7, 23, 270, 271),
        "sys_epoll": (232, 281, 441),
        "sys_accept": (43, 288),
        "sys_recv": (42, 44, 45, 47),
        "sys_futex": (202,),
        "sys_nanosleep": (35, 230),
        "sys_wait4": (61, 247),
    },
    "aarch64": {
        _READ: (63, 65),
        "sys_poll": (72, 73),
        "sys_epoll": (22, 441),
        "sys_accept": (202, 242),
        "sys_recv": (203, 206, 207, 212),
        "sys_futex": (98,),
        "sys_nanosleep": (101, 115),
        "sys_wait4": (95, 260),
    },
}
_CALLS = {
    str(number).encode(): name
    for name, numbers in _CALL_NUMBERS.get(platform.machine(), {}).items()
    for number in numbers
}
# Python's sockets call recv. It is multiprocessing's connections, which carry batches, that call read.
_READS = {"socket:": "unix_stream_read", "pipe:": "pipe_read", "/dev/pts": "n_tty_read"}
# A thread that sleeps in one of these is always in state S.
_LIGHT_SLEEPS = (
    "do_sys_poll",
    "do_poll",
    "poll_schedule_",
    "futex_wait",
    "futex_do_wait",
    "hrtimer_nanosleep",
)


@cache
def wchan_works() -> bool:
    """Many x86 kernels before 5.16 give "0" for every task, so ask about one of our own that sleeps."""
    done = threading.Event()
    sleeper = threading.Thread(target=done.wait, daemon=True)
    sleeper.start()
    try:
        for _ in range(WCHAN_TRIES):
            time.sleep(WCHAN_TRY_SECONDS)
            if procfs.read_bytes(f"/proc/self/task/{sleeper.native_id}/wchan") not in (b"", b"0"):
                return True
        return False
    finally:
        done.set()
        sleeper.join()


def _is_light_sleep(function: str) -> bool:
    return function.startswith(_LIGHT_SLEEPS)


class Tasks:
    """Reads threads by their folders, such as /proc/7/task/9."""

    def __init__(self, files: procfs.KeptOpen, denied: bool) -> None:
        self._files = files
        self._denied = denied
        self._dozing: set[str] = set()  # those that were last seen in a light sleep

    def forget(self) -> None:
        """Call now and then, as threads end."""
        self._dozing.clear()

    def state(self, task: str) -> str:
        """Its letter, or nothing if it has ended."""
        data = self._files.read(f"{task}/stat")
        return chr(data[data.rfind(b")") + 2]) if data else ""

    def look(self, task: str) -> str:
        """Its state and, where that can be told, the function that it sleeps in."""
        if task in self._dozing:
            function = self._wchan(task)
            if function and _is_light_sleep(function):  # which saves reading its state
                return f"S {function}"
            self._dozing.remove(task)
        state = self.state(task)
        if state in ("R", "") or self._denied:
            return state
        function = self._wchan(task) if wchan_works() else self._system_call(task)
        if function and wchan_works() and _is_light_sleep(function):
            self._dozing.add(task)
        return f"{state} {function}" if function else state

    def _wchan(self, task: str) -> str | None:
        wchan = self._files.read(f"{task}/wchan").decode(errors="replace")
        return None if wchan == "0" else wchan

    def _system_call(self, task: str) -> str | None:
        """Yama refuses this file, as it does a debugger."""
        words = self._files.read(f"{task}/syscall").split()
        name = _CALLS.get(words[0]) if len(words) > 1 else None
        if name != _READ:
            return name
        try:
            target = os.readlink(f"{task}/fd/{int(words[1], 16)}")
        except OSError:
            return None
        return next((function for prefix, function in _READS.items() if target.startswith(prefix)), None)

    def schedule(self, task: str) -> procfs.Schedule | None:
        return procfs.parse_schedule(self._files.read(f"{task}/schedstat"))

    def queued_ns(self, task: str) -> int | None:
        """That of `schedule`, alone and quicker: it is read for every thread of every worker."""
        words = self._files.read(f"{task}/schedstat").split()
        return int(words[1]) if len(words) == 3 else None

    def wakeups(self, task: str) -> int | None:
        """How often it has gone to sleep of its own accord. A thread that only spins never does."""
        status = procfs.read_bytes(f"{task}/status", 1 << 14)
        words = status.partition(b"\nvoluntary_ctxt_switches:")[2].split(None, 1)
        return int(words[0]) if words else None
