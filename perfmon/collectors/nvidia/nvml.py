"""NVIDIA GPUs through NVML. pynvml is imported only on a node that has the library."""

import asyncio
import contextlib
import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from perfmon.collectors.base import Absent, Collector, Failed, LatestReadings, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.gpus.readings import hung, summary
from perfmon.collectors.nvidia.nvidia_smi import ComputeApps
from perfmon.collectors.system.sweep import Sweeper
from perfmon.collectors.system.threads import DaemonThread
from perfmon.samples.devices import DeviceStatus, Gpu, GpuDetails, Gpus
from perfmon.samples.health import GpuHealth, HealthChecks
from perfmon.text import plural

if TYPE_CHECKING:
    from perfmon.collectors.nvidia.nvml_device import NvmlDevice
    from perfmon.collectors.nvidia.nvml_health import NvmlHealth
    from perfmon.collectors.nvidia.nvml_meter import NvmlMeter

LIBRARY = "libnvidia-ml.so.1"
GPM_SPAN_SECONDS = 0.2  # its two samples must be more than 0.1 s apart


class NvmlCollector(Collector):
    name = "nvml"
    finds_accelerators = True
    deadline = 10.0  # without persistence mode, the driver takes seconds to wake each GPU

    def __init__(self, settings: Settings, board: LatestReadings, handover: Failover) -> None:
        super().__init__(settings, board)
        self.devices: list[NvmlDevice] = []
        self.handover = handover
        self._driver: str | None = None
        self._starter = DaemonThread()
        self._sweeper: Sweeper[NvmlDevice] = Sweeper()
        self._apps = ComputeApps(self.notes)

    async def read(self) -> Sequence[Gpus]:
        if not self.devices:
            await self._starter.call(self._start)
        readings = await self._sweeper.sweep(self.devices, lambda device: device.read(self.settings.interval))
        found = (readings[device] if device in readings else hung(device.identity) for device in self.devices)
        gpus = [await self._with_processes(gpu) for gpu in found if gpu]
        if not gpus:
            raise Absent("this user may open no NVIDIA GPU")
        reading = Gpus(tuple(gpus), self._driver)
        self.notes.found = summary(reading)
        return [reading] if self.handover.claim() else []

    def _start(self) -> None:
        self.notes.running(LIBRARY)
        try:
            ctypes.CDLL(LIBRARY)
        except OSError as error:
            missing = str(error).startswith(f"{LIBRARY}: cannot open")
            raise Absent(f"no {LIBRARY}" if missing else str(error)) from error
        import pynvml

        from perfmon.collectors.nvidia.nvml_calls import Calls
        from perfmon.collectors.nvidia.nvml_device import NvmlDevice

        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED:
                raise Absent("the NVIDIA driver is not loaded") from error
            raise Failed(f"NVML does not start: {error}") from error
        if not count:
            pynvml.nvmlShutdown()
            raise Absent("NVML lists no GPU")
        self._driver = Calls().ask("SystemGetDriverVersion")
        self.devices = [NvmlDevice(index) for index in range(count)]

    async def _with_processes(self, gpu: Gpu) -> Gpu:
        """Where the binding cannot read this driver's process list, the driver's own tool can."""
        if gpu.processes is not None or gpu.status != DeviceStatus.OK:
            return gpu
        lists = await self._apps.latest()
        if lists is None:
            return gpu
        notes = [note for note in (gpu.note or "").split("; ") if not note.startswith("no process")]
        return replace(gpu, processes=lists.get(gpu.id, ()), note="; ".join(notes) or None)

    def close(self) -> None:
        self.handover.release()
        self._apps.close()
        self._starter.close()
        self._sweeper.close()

    async def unload(self) -> None:
        """NVML keeps each GPU's device file open until every start has been matched by a shutdown."""
        if not self.devices:
            return
        self.devices = []
        try:
            await self._starter.call(_shut_down)
        finally:
            self._starter.close()


def _shut_down() -> None:
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlShutdown()


class NvmlLinksCollector(Collector):
    """Traffic and GPM, on threads of their own, since a PCIe reading takes 40 ms for each GPU."""

    name = "nvml-links"
    every = 5.0
    deadline = 20.0

    def __init__(self, settings: Settings, board: LatestReadings, nvml: NvmlCollector) -> None:
        super().__init__(settings, board)
        self._nvml = nvml
        self._meters: list[NvmlMeter] = []
        self._sweeper: Sweeper[NvmlMeter] = Sweeper()

    async def read(self) -> Sequence[GpuDetails]:
        if not await self._nvml.handover.preferred_works():
            raise Absent("not needed: no GPU through NVML")
        if not self._meters:
            from perfmon.collectors.nvidia.nvml_meter import NvmlMeter

            self.notes.running(LIBRARY)
            self._meters = [NvmlMeter(device) for device in self._nvml.devices]
            await self._sweeper.sweep(self._meters, lambda meter: meter.start(self.settings.gpm))
            await asyncio.sleep(GPM_SPAN_SECONDS)
        readings = await self._sweeper.sweep(self._meters, lambda meter: meter.read(self.settings.gpm))
        details = tuple(detail for meter in self._meters if (detail := readings.get(meter)))
        counts = {
            "PCIe": sum(detail.pcie_rx_bytes_per_second is not None for detail in details),
            "NVLink": sum(detail.link_rx_bytes_per_second is not None for detail in details),
            "GPM": sum(detail.sm_active_percent is not None for detail in details),
        }
        self.notes.found = ", ".join(f"{kind} on {plural(count, 'GPU')}" for kind, count in counts.items())
        return [GpuDetails(details)]

    def close(self) -> None:
        self._sweeper.close()


class NvmlHealthCollector(Collector):
    """Error counters, the PCIe link and Xid events."""

    name = "nvml-health"
    every = 10.0
    deadline = 20.0

    def __init__(self, settings: Settings, board: LatestReadings, nvml: NvmlCollector) -> None:
        super().__init__(settings, board)
        self._nvml = nvml
        self._readers: list[NvmlHealth] = []
        self._sweeper: Sweeper[NvmlHealth] = Sweeper()

    async def read(self) -> Sequence[HealthChecks]:
        if not await self._nvml.handover.preferred_works():
            raise Absent("not needed: no GPU through NVML")
        if not self._readers:
            from perfmon.collectors.nvidia.nvml_health import NvmlHealth

            self.notes.running(LIBRARY)
            self._readers = [NvmlHealth(device) for device in self._nvml.devices]
        readings = await self._sweeper.sweep(self._readers, lambda reader: reader.read())
        gpus = tuple(health for health in readings.values() if health != GpuHealth(health.id))
        counts = {
            "ECC": sum(gpu.uncorrected_errors is not None for gpu in gpus),
            "row remapping": sum(gpu.remapping_pending is not None for gpu in gpus),
            "PCIe width": sum(gpu.pcie_width is not None for gpu in gpus),
            "NVLink errors": sum(gpu.link_errors is not None for gpu in gpus),
        }
        self.notes.found = ", ".join(f"{kind} on {plural(count, 'GPU')}" for kind, count in counts.items())
        return [HealthChecks(gpus)]

    def close(self) -> None:
        self._sweeper.close()
