"""Rates from the host's counters."""

from collections import deque
from collections.abc import Collection

from perfmon.model.snapshot import HostView, TrafficView
from perfmon.samples.host import CoreTimes, Host, Traffic
from perfmon.units import parse_ranges


def rate(after: float | None, before: float | None, seconds: float) -> float | None:
    """A counter that fell was reset, and gives no rate."""
    if after is None or before is None or after < before or seconds <= 0:
        return None
    return (after - before) / seconds


class HostState:
    def __init__(self) -> None:
        self.cores: deque[CoreTimes] = deque(maxlen=6)
        self.totals: deque[tuple[float, Host]] = deque(maxlen=2)
        self._shares: dict[bool, list[float | None]] = {}
        self._busy: dict[tuple[frozenset[int], bool], float] = {}  # every rank asks for the same sums

    @property
    def latest(self) -> Host | None:
        return self.totals[-1][1] if self.totals else None

    def add_cores(self, cores: CoreTimes) -> None:
        self.cores.append(cores)
        self._shares.clear()
        self._busy.clear()

    def forget(self) -> None:
        self._shares.clear()
        self.cores.clear()
        self.totals.clear()

    def core_shares(self, *, smooth: bool = False) -> list[float | None]:
        """How busy each core was over the last interval, or the last few."""
        if smooth not in self._shares:
            self._shares[smooth] = self._core_shares(smooth)
        return self._shares[smooth]

    def _core_shares(self, smooth: bool) -> list[float | None]:
        if len(self.cores) < 2:
            return []
        before, after = self.cores[0 if smooth else -2], self.cores[-1]
        elapsed = after.clock - before.clock
        if elapsed <= 0:
            return []
        return [
            None if new is None or old is None else min(1.0, max(0.0, 1 - (new - old) / elapsed))
            for new, old in zip(after.idle, before.idle, strict=False)
        ]

    def busy_cores(self, among: Collection[int], *, smooth: bool = False) -> float | None:
        shares = self.core_shares(smooth=smooth)
        if not shares:
            return None
        key = (frozenset(among), smooth)
        if key not in self._busy:
            self._busy[key] = sum(shares[core] or 0.0 for core in among if core < len(shares))
        return self._busy[key]

    def allowed(self, job_cores: str | None) -> frozenset[int]:
        return parse_ranges(job_cores or (self.latest.allowed_cores if self.latest else ""))

    def allowed_count(self, job_cores: str | None) -> float | None:
        count = len(self.allowed(job_cores))
        quota = self.latest.quota_cores if self.latest else None
        return min(count, quota or count) or None

    def view(self, job_cores: str | None, job_used: int | None, job_limit: int | None) -> HostView:
        if not self.totals or not self.cores:
            return HostView()
        (then, before), (now, host) = self.totals[0], self.totals[-1]
        seconds = now - then
        cores = sum(idle is not None for idle in self.cores[-1].idle)
        busy = self.busy_cores(self.allowed(job_cores))
        iowait = None
        if len(self.cores) > 1 and cores:
            old, new = self.cores[-2], self.cores[-1]
            iowait = rate(100 * new.iowait / cores, 100 * old.iowait / cores, new.clock - old.clock)

        def pressure(resource: str) -> float | None:
            waited = rate(
                getattr(host.pressure, resource, None), getattr(before.pressure, resource, None), seconds
            )
            return None if waited is None else round(min(100.0, waited / 10), 1)

        in_job = job_used is not None and job_limit is not None
        return HostView(
            cores=cores,
            allowed_cores=self.allowed_count(job_cores),
            busy_cores=None if busy is None else round(busy, 2),
            allowed_list=job_cores or host.allowed_cores,
            quota_cores=host.quota_cores,
            core_percent=tuple(None if share is None else round(100 * share) for share in self.core_shares()),
            numa_cores=host.numa_cores,
            iowait_percent=None if iowait is None else round(min(100.0, iowait), 1),
            cpu_pressure_percent=pressure("cpu"),
            io_pressure_percent=pressure("io"),
            memory_pressure_percent=pressure("memory"),
            memory_used_bytes=job_used if in_job else host.memory_used_bytes,
            memory_limit_bytes=job_limit if in_job else host.memory_limit_bytes or host.memory_total_bytes,
            memory_total_bytes=host.memory_total_bytes,
            shm_used_bytes=host.shm_used_bytes,
            shm_total_bytes=host.shm_total_bytes,
            disk=_traffic(host.disk, before.disk, seconds),
            network=_traffic(host.network, before.network, seconds),
            nfs=_traffic(host.nfs, before.nfs, seconds),
            infiniband=_traffic(host.infiniband, before.infiniband, seconds),
        )


def _traffic(after: Traffic | None, before: Traffic | None, seconds: float) -> TrafficView | None:
    if not after or not before:
        return None
    read = rate(after.read_bytes, before.read_bytes, seconds)
    written = rate(after.written_bytes, before.written_bytes, seconds)
    if read is None or written is None:
        return None
    return TrafficView(read_bytes_per_second=round(read), written_bytes_per_second=round(written))
