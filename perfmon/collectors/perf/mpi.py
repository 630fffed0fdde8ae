"""Each rank's share of time inside MPI, which CPU percent hides because waiting ranks spin."""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Sequence

from perfmon.collectors.base import Absent, Collector, Failed, LatestReadings, Settings
from perfmon.collectors.system import children
from perfmon.collectors.system.threads import DaemonThread
from perfmon.parsers import perf
from perfmon.samples import AnyReading
from perfmon.samples.processes import MpiSamples, Processes, RankSamples

HERTZ = 99  # not 100, so as not to keep step with the program's own timers
WINDOW_SECONDS = 1.0
PERIOD_SECONDS = 5.0  # starting perf is most of the cost

_MPI = re.compile(r"libmpi(ch\w*|_\w+|fort|cxx)?\.so")
# Ranks wait in the transports beneath MPI as much as in MPI itself.
_BENEATH_MPI = re.compile(
    r"mca_|lib(open-(pal|rte|orte)|mca_|pmi|uc[cmpst][._]|fabric|psm|hcoll|sharp|ibverbs|mlx\d|cxi|efa|xpmem|\w+-fi\.)"
)

Code = list[range]
Identity = tuple[int, float]


def mpi_code(maps: str) -> Code:
    """The addresses of MPI's code in a process; none unless it has an MPI library."""
    code, has_mpi = [], False
    for line in maps.splitlines():
        addresses, _, rest = line.partition(" ")
        if rest[2:3] == "x":
            name = rest.rpartition("/")[2]
            is_mpi = bool(_MPI.match(name))
            has_mpi |= is_mpi
            if is_mpi or _BENEATH_MPI.match(name):
                code.append(range(*(int(address, 16) for address in addresses.split("-"))))
    return code if has_mpi else []


class MpiCollector(Collector):
    name = "mpi"
    stage = 3
    every = 1.0  # so that it starts soon after it is asked to
    deadline = 15.0

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        super().__init__(settings, board)
        self._thread = DaemonThread()  # a process's maps can block while it waits for memory
        self._code: dict[Identity, Code] = {}
        self._rounds = 0
        self._due = 0.0

    def is_resting(self) -> bool:
        return not self.settings.mpi

    async def read(self) -> Sequence[AnyReading]:
        if not self.settings.mpi:
            self.notes.found = "off until the ranks view is open, or with --mpi"
            return []
        if (now := time.monotonic()) < self._due:
            return []
        if (tool := shutil.which("perf")) is None:
            raise Absent("no perf on the PATH: install linux-perf (or perf) to see the time in MPI")
        ranks = await self._thread.call(self._find_ranks)
        self.notes.found = f"{len(ranks)} MPI ranks"
        if not ranks:
            return []
        data, errors = await self._record(tool, list(ranks))
        samples = [(pid, address) for pid, address in perf.parse_samples(data) if pid in ranks]
        if not data.startswith(perf.MAGIC) or (errors and not samples):
            if not all(os.path.exists(f"/proc/{pid}") for pid in ranks):
                return []  # the job has just ended
            self.notes.not_understood = errors[:500]
            raise Failed(perf.complaint(errors))
        self._due = now + PERIOD_SECONDS - 0.5
        taken = Counter(pid for pid, _ in samples)
        inside = Counter(pid for pid, address in samples if any(address in code for code in ranks[pid]))
        return [MpiSamples(tuple(RankSamples(pid, taken[pid], inside[pid]) for pid in ranks))]

    def close(self) -> None:
        self._thread.close()

    def _find_ranks(self) -> dict[int, Code]:
        table = self.board.one(Processes)
        ranked = [p for p in (table.processes if table else ()) if p.watched and p.rank is not None]
        # Transports are loaded during MPI_Init, so the maps are read anew at rounds 1, 2, 4, 8...
        self._rounds = self._rounds + 1 if all((p.pid, p.started) in self._code for p in ranked) else 1
        kept = self._code if self._rounds & (self._rounds - 1) else {}
        self._code, denied = {}, False
        for process in ranked:
            identity = (process.pid, process.started)
            try:
                self._code[identity] = kept[identity] if identity in kept else _read_code(process.pid)
            except OSError as error:
                denied |= isinstance(error, PermissionError)
        if denied and not self._code:
            raise Failed("no permission to sample another user's ranks")
        ranks = {pid: code for (pid, _), code in self._code.items() if code}
        # What a rank forks inherits its rank and its libraries.
        return {p.pid: ranks[p.pid] for p in ranked if p.pid in ranks and p.parent not in ranks}

    async def _record(self, tool: str, pids: Sequence[int]) -> tuple[bytes, str]:
        """Sample the main threads, as others would dilute the share. Into a pipe, which leaves no file."""
        argv = [tool, "record", "-e", "cpu-clock:u", "-F", str(HERTZ), "-m", "8", "-o", "-"]
        argv += ["--per-thread", "--no-inherit", "--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
        workload = ["--", "sleep", str(WINDOW_SECONDS)]
        self.notes.running(" ".join([*argv, "-t", "PIDS", *workload]))
        child = await children.spawn([*argv, "-t", ",".join(map(str, pids)), *workload])
        try:
            data, errors = await child.communicate()
        finally:
            children.end(child)
        return data, errors.decode(errors="replace") if child.returncode else ""


def _read_code(pid: int) -> Code:
    with open(f"/proc/{pid}/maps", errors="replace") as maps:
        return mpi_code(maps.read())
