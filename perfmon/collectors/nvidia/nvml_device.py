"""One NVIDIA GPU, read through pynvml. Any method that calls the driver may hang."""

import time
from typing import Any

import pynvml
from msgspec.structs import replace

from perfmon.collectors.gpus.readings import SLOW_SECONDS
from perfmon.collectors.nvidia.brakes import BrakeFilter
from perfmon.collectors.nvidia.nvml_calls import Calls, Lost
from perfmon.collectors.nvidia.nvml_history import History
from perfmon.collectors.nvidia.nvml_processes import NvmlProcesses
from perfmon.parsers.nvidia import MIG_NOTE, clock_reasons
from perfmon.parsers.values import pci_address, percentage
from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess, MigInstance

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
        self._brakes = BrakeFilter()
        self._processes = NvmlProcesses(self.calls)
        self._in_instances: tuple[GpuProcess, ...] | None = None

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
        uuid = ask("DeviceGetUUID", handle)
        self.identity = Gpu(
            uuid if uuid and uuid.isascii() else self.identity.id,  # garbled ones could all be alike
            index,
            name=ask("DeviceGetName", handle),
            pci_address=_address(ask("DeviceGetPciInfo", handle)),
            max_sm_clock_mhz=ask("DeviceGetMaxClockInfo", handle, pynvml.NVML_CLOCK_SM),
        )
        self.handle = handle

    def _measure(self, interval: float, slow: bool) -> Gpu:
        handle, ask = self.handle, self.calls.ask
        rates = ask("DeviceGetUtilizationRates", handle)
        mig = rates is None and (ask("DeviceGetMigMode", handle) or [0])[0] == pynvml.NVML_DEVICE_MIG_ENABLE
        if slow or mig != (self._slow.status == DeviceStatus.MIG):
            self._read_slow(mig)
        elif self._brakes.is_recent(time.monotonic()):
            self._read_clocks()
        used, total, reserved = self._memory(handle)
        power = ask("DeviceGetPowerUsage", handle)
        energy = ask("DeviceGetTotalEnergyConsumption", handle)
        # A fallen GPU may say only "Unknown Error". A slice of a virtual one may refuse all three, yet work.
        if rates is None and total is None and power is None and not mig:
            raise Lost(self.calls.refusals["DeviceGetUtilizationRates"])
        recent = () if mig else self._recent()
        newest = recent[-max(1, round(interval / self._history.period)) :]
        sm_percent = round(sum(newest) / len(newest)) if newest else rates and percentage(rates.gpu)
        processes = self._processes.read(handle, slow=slow, mig=mig)
        if processes is None:
            processes = self._in_instances
        notes = []
        if sm_percent is None:
            why = self.calls.refusals.get("DeviceGetUtilizationRates", "out of range")
            notes.append(MIG_NOTE if mig else f"no utilisation: {why}")
        if processes is None:
            notes.append(f"no process list: {self._processes.problem}")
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
        self._in_instances = None
        self._slow = replace(
            self.identity,
            status=DeviceStatus.MIG if mig else DeviceStatus.OK,
            power_limit_watts=_thousandths(ask("DeviceGetEnforcedPowerLimit", handle)),
            temperature_celsius=first(TEMPERATURE, handle, pynvml.NVML_TEMPERATURE_GPU),
            memory_clock_mhz=ask("DeviceGetClockInfo", handle, pynvml.NVML_CLOCK_MEM),
            mig_instances=self._read_instances() if mig else (),
        )
        self._read_clocks()

    def _read_clocks(self) -> None:
        reasons = clock_reasons(self.calls.first(REASONS, self.handle) or 0)
        self._slow = replace(
            self._slow,
            sm_clock_mhz=self.calls.ask("DeviceGetClockInfo", self.handle, pynvml.NVML_CLOCK_SM),
            clock_reasons=self._brakes.lasting(reasons, time.monotonic()),
        )

    def _read_instances(self) -> tuple[MigInstance, ...]:
        """Each instance has its own handle, which works where the whole GPU's lists need privileges."""
        ask, instances = self.calls.ask, []
        for slot in range(ask("DeviceGetMaxMigDeviceCount", self.handle) or 0):
            handle = ask("DeviceGetMigDeviceHandleByIndex", self.handle, slot)
            if handle is None:
                continue
            used, total, _ = self._memory(handle)
            processes = self._processes.of_instance(handle)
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


def _address(pci: Any) -> str | None:
    try:
        return pci_address(pci.busId) if pci else None
    except UnicodeDecodeError:
        return None


def _thousandths(value: int | None) -> int | None:
    """Milliwatts or millijoules in whole units, which keep recordings small."""
    return None if value is None else round(value / 1000)
