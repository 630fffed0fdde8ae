"""One NVIDIA GPU, read through pynvml. Any method that calls the driver may hang."""

import time
from typing import Any

import pynvml
from msgspec.structs import replace

from perfmon.collectors.gpus import SLOW_SECONDS
from perfmon.collectors.nvidia.nvml_calls import Calls, Lost
from perfmon.collectors.nvidia.nvml_history import History
from perfmon.parsers.nvidia import MIG_NOTE, clock_reasons
from perfmon.parsers.values import MAX_PID, pci_address, percentage
from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess, MigInstance

MAX_PROCESS_BYTES = 1 << 44
COMPUTE = ("DeviceGetComputeRunningProcesses_v3", "DeviceGetComputeRunningProcesses_v2")
GRAPHICS = ("DeviceGetGraphicsRunningProcesses_v3", "DeviceGetGraphicsRunningProcesses_v2")
TEMPERATURE = ("DeviceGetTemperatureV", "DeviceGetTemperature")
REASONS = ("DeviceGetCurrentClocksEventReasons", "DeviceGetCurrentClocksThrottleReasons")


class NvmlDevice:
    def __init__(self, index: int) -> None:
        self.handle: Any = None
        self.calls = Calls()
        self.identity = Gpu(f"nvidia-{index}", index)  # until the driver gives its UUID
        self._slow = self.identity  # with the figures that move slowly
        self._slow_due = 0.0
        self._absence: Gpu | None = None  # what is reported while there is no handle
        self._history = History()
        self._graphics: tuple[GpuProcess, ...] = ()
        self._in_instances: tuple[GpuProcess, ...] | None = None
        self._shares: dict[int, float] = {}
        self._shares_cursor = 0
        self._pids: set[int] = set()

    def read(self, interval: float) -> Gpu | None:
        """None for a GPU that this user may not open, such as another job's."""
        now = time.monotonic()
        slow = now >= self._slow_due
        if slow:
            self._slow_due = now + SLOW_SECONDS
        try:
            if self.handle is None and slow:
                self._open()
            if self.handle is not None:
                return self._measure(interval, slow)
        except Lost as error:
            self.handle, self._absence = None, self.identity.without_figures(DeviceStatus.LOST, str(error))
        return self._absence

    def _open(self) -> None:
        index, ask = self.identity.index, self.calls.ask
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NO_PERMISSION:
                raise Lost(str(error)) from error
            self._absence = None
            return
        pci = ask("DeviceGetPciInfo", handle)
        self.identity = Gpu(
            ask("DeviceGetUUID", handle) or self.identity.id,
            index,
            name=ask("DeviceGetName", handle),
            pci_address=pci and pci_address(pci.busId),
            max_sm_clock_mhz=ask("DeviceGetMaxClockInfo", handle, pynvml.NVML_CLOCK_SM),
        )
        self.handle = handle

    def _measure(self, interval: float, slow: bool) -> Gpu:
        handle, ask = self.handle, self.calls.ask
        rates = ask("DeviceGetUtilizationRates", handle)
        mig = rates is None and (ask("DeviceGetMigMode", handle) or [0])[0] == pynvml.NVML_DEVICE_MIG_ENABLE
        if slow or mig != (self._slow.status == DeviceStatus.MIG):
            self._read_slow(mig)
        used, total, reserved = self._memory(handle)
        power = ask("DeviceGetPowerUsage", handle)
        energy = ask("DeviceGetTotalEnergyConsumption", handle)
        # A fallen GPU may say only "Unknown Error". A slice of a virtual one may refuse all three, yet work.
        if rates is None and total is None and power is None and not mig:
            raise Lost(self.calls.refusals["DeviceGetUtilizationRates"])
        recent = () if mig else self._recent()
        newest = recent[-max(1, round(interval / self._history.period)) :]
        sm_percent = round(sum(newest) / len(newest)) if newest else rates and percentage(rates.gpu)
        processes = self._processes(slow and not mig)
        notes = []
        if sm_percent is None:
            why = self.calls.refusals.get("DeviceGetUtilizationRates", "out of range")
            notes.append(MIG_NOTE if mig else f"no utilisation: {why}")
        if processes is None:
            notes.append(f"no process list: {self.calls.refusals.get(COMPUTE[0], 'NVML garbles it')}")
        return replace(
            self._slow,
            note="; ".join(notes) or None,
            sm_percent=sm_percent,
            recent_sm_percent=recent,
            recent_seconds=round(len(recent) * self._history.period, 2),
            memory_busy_percent=rates and percentage(rates.memory),
            memory_used_bytes=used,
            memory_total_bytes=total,
            memory_reserved_bytes=reserved,
            power_watts=_thousandths(power),
            energy_joules=_thousandths(energy),
            processes=processes,
        )

    def _read_slow(self, mig: bool) -> None:
        handle, ask, first = self.handle, self.calls.ask, self.calls.first
        self._graphics = tuple(replace(p, graphics=True) for p in _listed(first(GRAPHICS, handle)) or ())
        self._in_instances = None
        self._slow = replace(
            self.identity,
            status=DeviceStatus.MIG if mig else DeviceStatus.OK,
            power_limit_watts=_thousandths(ask("DeviceGetEnforcedPowerLimit", handle)),
            temperature_celsius=first(TEMPERATURE, handle, pynvml.NVML_TEMPERATURE_GPU),
            sm_clock_mhz=ask("DeviceGetClockInfo", handle, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=ask("DeviceGetClockInfo", handle, pynvml.NVML_CLOCK_MEM),
            clock_reasons=clock_reasons(first(REASONS, handle) or 0),
            mig_instances=self._read_instances() if mig else (),
        )

    def _read_instances(self) -> tuple[MigInstance, ...]:
        """Each instance has its own handle, which works where the whole GPU's lists need privileges."""
        ask, instances = self.calls.ask, []
        for slot in range(ask("DeviceGetMaxMigDeviceCount", self.handle) or 0):
            handle = ask("DeviceGetMigDeviceHandleByIndex", self.handle, slot)
            if handle is None:
                continue
            used, total, _ = self._memory(handle)
            processes = _listed(self.calls.first(COMPUTE, handle))
            if processes is not None:
                self._in_instances = (self._in_instances or ()) + processes
            uuid = ask("DeviceGetUUID", handle) or f"{self.identity.id}/{slot}"
            profile = (ask("DeviceGetName", handle) or "MIG").rpartition("MIG ")[2]
            instances.append(MigInstance(uuid, profile, used, total, tuple(p.pid for p in processes or ())))
        return tuple(instances)

    def _memory(self, handle: Any) -> tuple[int | None, int | None, int | None]:
        """Used, total and reserved bytes. The first version of the call counts the reserve as used."""
        try:
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
            return memory.used, memory.total, memory.reserved
        except pynvml.NVMLError:
            memory = self.calls.ask("DeviceGetMemoryInfo", handle)
            return (memory.used, memory.total, None) if memory else (None, None, None)

    def _recent(self) -> tuple[int, ...]:
        kind = pynvml.NVML_GPU_UTILIZATION_SAMPLES
        _, samples = self.calls.ask("DeviceGetSamples", self.handle, kind, self._history.cursor) or (0, ())
        return self._history.take((sample.timeStamp, sample.sampleValue.uiVal) for sample in samples)

    def _processes(self, refresh_shares: bool) -> tuple[GpuProcess, ...] | None:
        compute = _listed(self.calls.first(COMPUTE, self.handle))
        if compute is None:
            return self._in_instances
        by_pid = {process.pid: process for process in self._graphics + compute}
        if by_pid and (refresh_shares or by_pid.keys() != self._pids):
            self._read_shares(set(by_pid))
        self._pids = set(by_pid)
        return tuple(replace(process, sm_percent=self._shares.get(pid)) for pid, process in by_pid.items())

    def _read_shares(self, pids: set[int]) -> None:
        function = "DeviceGetProcessUtilization"
        samples = self.calls.ask(function, self.handle, self._shares_cursor)
        if samples is None:
            self._shares = dict.fromkeys(pids, 0.0) if self.calls.found_nothing(function) else {}
            return
        self._shares = {}
        for pid in pids:
            own = [sample for sample in samples if sample.pid == pid]
            sane = [sample for sample in own if sample.smUtil <= 100]
            if sane:
                self._shares[pid] = round(sum(sample.smUtil for sample in sane) / len(sane))
                self._shares_cursor = max(self._shares_cursor, *(sample.timeStamp for sample in sane))
            elif not own:  # the driver lists only processes that ran something
                self._shares[pid] = 0.0


def _listed(entries: list[Any] | None) -> tuple[GpuProcess, ...] | None:
    """None if any entry is absurd: then the binding and the driver disagree on the list's layout."""
    if entries is None:
        return None
    if any(not 0 < e.pid <= MAX_PID or (e.usedGpuMemory or 0) > MAX_PROCESS_BYTES for e in entries):
        return None
    return tuple(GpuProcess(entry.pid, entry.usedGpuMemory) for entry in entries)


def _thousandths(value: int | None) -> int | None:
    """Milliwatts or millijoules in whole units, which keep recordings small."""
    return None if value is None else round(value / 1000)
