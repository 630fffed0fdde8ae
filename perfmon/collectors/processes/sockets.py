"""Whether a process listens or calls out, which tells a server at rest from a client that is stuck."""

import psutil

from perfmon.collectors.system import procfs
from perfmon.samples.processes import Sockets

# The kernel lists every socket of the machine to answer, which takes tens of milliseconds on a large one.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 2.0, 16.0


class SocketWatch:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._sockets: Sockets | None = None
        self._open: set[str] | None = None
        self._wait = FIRST_WAIT_SECONDS
        self._due = 0.0

    def read(self, now: float) -> Sockets | None:
        if now < self._due:
            return self._sockets
        self._due = now + self._wait
        sockets = {target for target in procfs.open_files(self._pid) or () if target.startswith("socket:")}
        if sockets != self._open:
            self._open = sockets
            self._sockets = _count(self._pid)
            self._wait = min(LONGEST_WAIT_SECONDS, 2 * self._wait)
        return self._sockets


def _count(pid: int) -> Sockets | None:
    try:
        connections = psutil.Process(pid).net_connections("tcp")
    except (psutil.Error, OSError):
        return None
    ports = {each.laddr.port for each in connections if each.status == psutil.CONN_LISTEN and each.laddr}
    calling = (psutil.CONN_ESTABLISHED, psutil.CONN_SYN_SENT)
    outgoing = [each for each in connections if each.status in calling and each.laddr]
    return Sockets(len(ports), sum(each.laddr.port not in ports for each in outgoing if each.laddr))
