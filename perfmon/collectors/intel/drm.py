"""Intel GPUs through their driver's files, for nodes where xpu-smi is missing or fails."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.gpus.readings import SLOW_SECONDS, summary
from perfmon.collectors.intel.clients import Fdinfo, Usage, listed_holders
from perfmon.collectors.intel.vendor import DRIVERS, SYSFS_SOURCE
from perfmon.collectors.system import procfs
from perfmon.collectors.system.threads import DaemonThread
from perfmon.parsers.values import pci_address
from perfmon.parsers.xpu_smi import intel_gpu
from perfmon.samples.devices import DeviceStatus, Gpu, GpuProcess, Gpus

NO_UTILISATION_NOTE = "the driver gives utilisation only to root, or with CAP_PERFMON, through xpu-smi"
UNSEEN_NOTE = "no utilisation yet from a process of this user's, and the driver hides those of others"
MICRO = 1_000_000


class _Card:
    def __init__(self, folder: Path, index: int) -> None:
        self.identity = intel_gpu(index, pci_address((folder / "device").resolve().name))
        self.render_nodes = [f"/dev/dri/{node.name}" for node in folder.glob("device/drm/renderD*")]
        self._folder = folder
        # Those named i915_gt0 and i915_gt1 are its tiles, which the card's own figure includes.
        names = folder.glob("device/hwmon/hwmon*/name")
        self._sensors = next((n.parent for n in names if procfs.read_text(str(n)).strip() in DRIVERS), folder)
        self._microjoules: int | None = None
        self._read_at = 0.0
        self._holders: tuple[GpuProcess, ...] | None = None
        self._holders_due = 0.0

    def read(self) -> Gpu:
        if not self._folder.exists():
            return self.identity.without_figures(DeviceStatus.LOST, "its sysfs files are gone")
        now = time.monotonic()
        if now >= self._holders_due:
            self._holders, self._holders_due = listed_holders(self._folder), now + SLOW_SECONDS
        total = procfs.read_int(f"{self._folder}/lmem_total_bytes")
        free = procfs.read_int(f"{self._folder}/lmem_avail_bytes")
        limit = procfs.read_int(f"{self._sensors}/power1_max")
        return replace(
            self.identity,
            memory_used_bytes=total - free if total and free is not None else None,
            memory_total_bytes=total,
            power_watts=self._watts(now),
            power_limit_watts=limit / MICRO if limit else None,
            processes=self._holders,
            vacant=self._holders == (),
        )

    def _watts(self, now: float) -> float | None:
        before, then = self._microjoules, self._read_at
        self._microjoules, self._read_at = procfs.read_int(f"{self._sensors}/energy1_input"), now
        if before is None or self._microjoules is None or self._microjoules <= before:
            return None
        return round((self._microjoules - before) / MICRO / (now - then), 1)


class Cards:
    """Reads every card's files, and those of the user's processes, on a thread."""

    def __init__(self, folders: Sequence[Path], proc: str = "/proc") -> None:
        self.folders = folders
        self._cards = [_Card(folder, index) for index, folder in enumerate(folders)]
        self._fdinfo = Fdinfo((node for card in self._cards for node in card.render_nodes), proc)
        self._thread = DaemonThread()

    async def read(self) -> list[Gpu]:
        return await self._thread.call(self._read) if self._cards else []

    def _read(self) -> list[Gpu]:
        gpus = [card.read() for card in self._cards]
        if all(gpu.processes is not None for gpu in gpus):  # the driver that lists them has no fdinfo
            return [replace(gpu, note=NO_UTILISATION_NOTE) for gpu in gpus]
        usage = self._fdinfo.usage()
        return [_with_usage(gpu, usage.get(gpu.pci_address or "")) for gpu in gpus]

    def close(self) -> None:
        self._thread.close()


def _with_usage(gpu: Gpu, usage: Usage | None) -> Gpu:
    if gpu.status != DeviceStatus.OK:
        return gpu
    if usage is None:
        return replace(gpu, note=UNSEEN_NOTE if gpu.processes is None else NO_UTILISATION_NOTE)
    return replace(
        gpu,
        note=UNSEEN_NOTE if usage.busy_percent is None else None,
        sm_percent=usage.busy_percent,
        memory_used_bytes=gpu.memory_used_bytes or usage.memory_bytes,
        processes=usage.processes,
        vacant=False,
    )


class DrmCollector(Collector):
    name = SYSFS_SOURCE
    finds_accelerators = True
    deadline = 30.0  # it waits for xpu-smi's first answer

    def __init__(self, settings: Settings, board: LatestReadings, handover: Failover, cards: Cards) -> None:
        super().__init__(settings, board)
        self._handover, self._cards = handover, cards

    async def read(self) -> Sequence[Gpus]:
        if not self._cards.folders:
            raise Absent("no discrete Intel GPU in sysfs")
        await self._handover.stand_in()
        self.notes.running(str(self._cards.folders[0].parent))
        reading = Gpus(tuple(await self._cards.read()))
        self.notes.found = summary(reading)
        return [reading]

    def close(self) -> None:
        self._handover.stand_down()
        self._cards.close()
