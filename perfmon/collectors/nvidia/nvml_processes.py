"""The processes on one NVIDIA GPU, and each one's share of its time."""

from typing import Any

from msgspec.structs import replace

from perfmon.collectors.nvidia.nvml_calls import Calls
from perfmon.collectors.system import procfs
from perfmon.parsers.nvidia import is_mps_server
from perfmon.parsers.values import MAX_PID
from perfmon.samples.devices import GpuProcess

MAX_PROCESS_BYTES = 1 << 44
COMPUTE = ("DeviceGetComputeRunningProcesses_v3", "DeviceGetComputeRunningProcesses_v2")
GRAPHICS = ("DeviceGetGraphicsRunningProcesses_v3", "DeviceGetGraphicsRunningProcesses_v2")
MPS_CLIENTS = ("DeviceGetMPSComputeRunningProcesses_v3", "DeviceGetMPSComputeRunningProcesses_v2")

ProcessList = tuple[GpuProcess, ...]


class NvmlProcesses:
    def __init__(self, calls: Calls) -> None:
        self.problem = ""  # why the last list could not be read
        self._calls = calls
        self._graphics: ProcessList = ()
        self._direct: set[int] = set()  # the PIDs in the driver's compute list
        self._servers: set[int] = set()  # those of them that are MPS servers
        self._clients: ProcessList | None = ()
        self._pids: set[int] = set()
        self._shares: dict[int, float] = {}
        self._shares_cursor = 0

    def read(self, handle: Any, *, slow: bool, mig: bool) -> ProcessList | None:
        """What changes slowly is read when `slow`, and when the processes have changed."""
        if slow:
            drawing = _listed(self._calls.first(GRAPHICS, handle)) or ()
            self._graphics = tuple(replace(process, graphics=True) for process in drawing)
        computing = self._computing(handle, slow)
        if computing is None:
            return None
        by_pid = {process.pid: process for process in self._graphics + computing}
        if by_pid and ((slow and not mig) or by_pid.keys() != self._pids):
            self._read_shares(handle, set(by_pid))
        self._pids = set(by_pid)
        return tuple(replace(process, sm_percent=self._shares.get(pid)) for pid, process in by_pid.items())

    def of_instance(self, handle: Any) -> ProcessList | None:
        """Of one MIG instance."""
        direct = _listed(self._calls.first(COMPUTE, handle))
        if not direct:
            return direct
        clients = _listed(self._calls.first(MPS_CLIENTS, handle)) or ()
        return tuple(process for process in direct if not _is_server(process.pid)) + clients

    def _computing(self, handle: Any, slow: bool) -> ProcessList | None:
        """Under MPS the driver lists the server, and the jobs are its clients."""
        direct = _listed(self._calls.first(COMPUTE, handle))
        if direct is None:
            self.problem = self._calls.refusals.get(COMPUTE[0], "NVML garbles it")
            return None
        pids = {process.pid for process in direct}
        has_changed = pids != self._direct
        if has_changed:
            self._direct = pids
            self._servers = set(filter(_is_server, pids))
        if slow or has_changed or self._servers or self._clients:
            self._clients = _listed(self._calls.first(MPS_CLIENTS, handle))
        if self._servers and self._clients is None:
            self.problem = "the driver lists an MPS server, but not its clients"
            return None
        return tuple(process for process in direct if process.pid not in self._servers) + (
            self._clients or ()
        )

    def _read_shares(self, handle: Any, pids: set[int]) -> None:
        function = "DeviceGetProcessUtilization"
        samples = self._calls.ask(function, handle, self._shares_cursor)
        if samples is None:
            self._shares = dict.fromkeys(pids, 0.0) if self._calls.found_nothing(function) else {}
            return
        sampled = {sample.pid for sample in samples}
        self._shares = {}
        if sampled and sampled.isdisjoint(pids):  # in a container, it may sample under the host's PIDs
            return
        clients = {process.pid for process in self._clients or ()}  # their work is credited to the server
        for pid in pids:
            sane = [sample for sample in samples if sample.pid == pid and sample.smUtil <= 100]
            if sane:
                self._shares[pid] = round(sum(sample.smUtil for sample in sane) / len(sane))
                self._shares_cursor = max(self._shares_cursor, *(sample.timeStamp for sample in sane))
            elif pid not in sampled and pid not in clients:  # it samples only processes that ran something
                self._shares[pid] = 0.0


def _is_server(pid: int) -> bool:
    return is_mps_server(procfs.read_text(f"/proc/{pid}/comm"))


def _listed(entries: list[Any] | None) -> ProcessList | None:
    """None if any entry is absurd: then the binding and the driver disagree on the list's layout."""
    if entries is None:
        return None
    if any(not 0 < e.pid <= MAX_PID or (e.usedGpuMemory or 0) > MAX_PROCESS_BYTES for e in entries):
        return None
    return tuple(GpuProcess(entry.pid, entry.usedGpuMemory) for entry in entries)
