"""The host: its cores each interval, and memory and traffic every other second."""

import os
import re
import time
from collections.abc import Sequence

import psutil

from perfmon.collectors.base import Collector, Failed, LatestReadings, Settings
from perfmon.collectors.system import procfs
from perfmon.collectors.system.limits import Limits, memory_in_use
from perfmon.collectors.system.threads import DaemonThread
from perfmon.samples import AnyReading
from perfmon.samples.host import CoreTimes, Host, Pressure, Traffic
from perfmon.text import plural
from perfmon.units import format_ranges

TOTALS_SECONDS = 1.9
LAYOUT_SECONDS = 30.0
_CORE = re.compile(r"^cpu(\d{1,5}) \d+ \d+ \d+ (\d+) (\d+) \d+ \d+ (\d+)", re.MULTILINE)
_NFS_MOUNT = re.compile(
    r"^device \S+ mounted on (\S+) with fstype nfs\d?\b.*(?:\n\t.*)*?\n\tbytes:(.*)", re.MULTILINE
)


def parse_core_times(text: str, clock: int) -> CoreTimes:
    idle, iowait = {}, 0
    for core, resting, waiting, stolen in _CORE.findall(text):
        idle[int(core)] = int(resting) + int(waiting) + int(stolen)
        iowait += int(waiting)
    if not idle:
        raise Failed("/proc/stat lists no core")
    return CoreTimes(clock, tuple(map(idle.get, range(max(idle) + 1))), iowait)


def parse_nfs(mountstats: str, mountinfo: str) -> Traffic | None:
    """Bytes read from and written to servers.

    Mounts of one file system, such as an automounter's homes, share their counters and a device number.
    """
    devices = {row[4]: row[2] for row in map(str.split, mountinfo.splitlines()) if len(row) > 4}
    mounts = _NFS_MOUNT.findall(mountstats)
    by_device = {devices[point]: counts.split() for point, counts in mounts if point in devices}
    rows = [row for row in by_device.values() if len(row) > 5 and row[4].isdecimal() and row[5].isdecimal()]
    return Traffic(sum(int(row[4]) for row in rows), sum(int(row[5]) for row in rows)) if rows else None


class HostCollector(Collector):
    name = "host"

    def __init__(self, settings: Settings, board: LatestReadings, root: str = "") -> None:
        super().__init__(settings, board)
        self._root = root
        self._thread = DaemonThread()
        self._totals_due = self._layout_due = 0.0
        self._rounds = 0

    async def read(self) -> Sequence[AnyReading]:
        return await self._thread.call(self._read)

    def close(self) -> None:
        self._thread.close()

    def _read(self) -> list[AnyReading]:
        now = time.monotonic()
        cores = parse_core_times(procfs.read_text(f"{self._root}/proc/stat"), round(now * 100))
        if now >= self._layout_due:
            self._layout_due = now + LAYOUT_SECONDS
            self._survey(len(cores.idle))
        self._rounds += 1
        if now < self._totals_due and self._rounds > 2:  # rates need two readings, so take those at once
            return [cores]
        self._totals_due = now + TOTALS_SECONDS
        return [cores, self._totals()]

    def _survey(self, cores: int) -> None:
        """Read what seldom changes."""
        root = self._root
        nodes = f"{root}/sys/devices/system/node"
        self._numa = {
            int(name[4:]): listed
            for name in procfs.list_folder(nodes)
            if re.fullmatch(r"node\d+", name)
            and (listed := procfs.read_text(f"{nodes}/{name}/cpulist").strip())
        }
        limits = Limits(root=root)
        self._quota, self._memory_limit = limits.quota_cores(), limits.memory_limit()
        # Partitions, RAID and device-mapper volumes, bonds and bridges repeat real devices' traffic.
        # So does an NVMe subsystem's nvme0n1, of its paths such as nvme0c0n1.
        self._disks = {
            disk
            for disk in _with_hardware(f"{root}/sys/block")
            if "/nvme-subsystem/" not in os.path.realpath(f"{root}/sys/block/{disk}")
        }
        self._nics = _with_hardware(f"{root}/sys/class/net")
        self._has_nfs = self._nfs() is not None
        adapters = f"{root}/sys/class/infiniband"
        self._ports = [
            f"{adapters}/{adapter}/ports/{port}/counters"
            for adapter in procfs.list_folder(adapters)
            for port in procfs.list_folder(f"{adapters}/{adapter}/ports")
        ]
        self.notes.running("psutil, /proc and /sys")
        extras = ["NFS"] * self._has_nfs + ["InfiniBand"] * bool(self._ports)
        self.notes.found = ", ".join([plural(cores, "core"), plural(len(self._numa), "NUMA node"), *extras])

    def _totals(self) -> Host:
        memory = psutil.virtual_memory()
        used, limit = memory.total - memory.available, None
        if self._memory_limit and self._memory_limit[0] < memory.total:
            limit, used = self._memory_limit[0], memory_in_use(self._memory_limit[1]) or used
        shm = psutil.disk_usage("/dev/shm") if os.path.isdir("/dev/shm") else None
        return Host(
            allowed_cores=format_ranges(os.sched_getaffinity(0)),
            numa_cores=self._numa,
            quota_cores=self._quota,
            memory_total_bytes=memory.total,
            memory_used_bytes=used,
            memory_limit_bytes=limit,
            shm_used_bytes=shm.used if shm else None,
            shm_total_bytes=shm.total if shm else None,
            pressure=self._pressure(),
            disk=self._disk(),
            network=self._network(),
            nfs=self._nfs() if self._has_nfs else None,
            infiniband=self._infiniband(),
        )

    def _pressure(self) -> Pressure | None:
        files = (procfs.read_bytes(f"{self._root}/proc/pressure/{name}") for name in ("cpu", "io", "memory"))
        totals = [int(found[1]) // 1000 for data in files if (found := re.search(rb"total=(\d+)", data))]
        return Pressure(*totals) if len(totals) == 3 else None

    def _disk(self) -> Traffic | None:
        rows = [procfs.read_bytes(f"{self._root}/sys/block/{disk}/stat").split() for disk in self._disks]
        return _total([(int(row[2]) * 512, int(row[6]) * 512) for row in rows if len(row) > 6])

    def _network(self) -> Traffic | None:
        counters = psutil.net_io_counters(pernic=True, nowrap=False)
        names = self._nics or counters.keys() - {"lo"}  # a container's interface has no hardware
        return _total([(counters[n].bytes_recv, counters[n].bytes_sent) for n in names if n in counters])

    def _nfs(self) -> Traffic | None:
        own = f"{self._root}/proc/self"
        return parse_nfs(procfs.read_text(f"{own}/mountstats"), procfs.read_text(f"{own}/mountinfo"))

    def _infiniband(self) -> Traffic | None:
        pairs = [
            (procfs.read_int(f"{port}/port_rcv_data"), procfs.read_int(f"{port}/port_xmit_data"))
            for port in self._ports
        ]
        # The counters are in words of four bytes.
        return _total([(4 * rx, 4 * tx) for rx, tx in pairs if rx is not None and tx is not None])


def _with_hardware(folder: str) -> set[str]:
    return {name for name in procfs.list_folder(folder) if os.path.exists(f"{folder}/{name}/device")}


def _total(pairs: list[tuple[int, int]]) -> Traffic | None:
    return Traffic(sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)) if pairs else None
