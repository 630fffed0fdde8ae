"""RDNA 3 and 4 Radeons can read 100% busy for as long as a process has them open, even while it idles."""

import re
import time

from msgspec.structs import replace

from perfmon.samples.devices import Gpu

NOTE = "no utilisation: this Radeon reads a steady 100%, as it also does when idle"
GRAPHICS_VERSIONS = (11, 12)  # of RDNA 3 and 4, as amdgpu numbers them
UNBROKEN_SECONDS = 5.0  # a figure that was lower this lately is not stuck
_NAMES = re.compile(r"RX [79]\d{3}|PRO W7\d00|AI PRO R9\d00|Navi [34]\d|gfx1[12]\d\d", re.IGNORECASE)


class StuckBusyFilter:
    def __init__(self) -> None:
        self._last_below: dict[str, float] = {}

    def believable(self, gpu: Gpu, graphics_version: int | None = None) -> Gpu:
        """With its busy figure unknown if that may be stuck. The rules then judge from the processes."""
        if gpu.sm_percent is None:
            return gpu
        if graphics_version not in GRAPHICS_VERSIONS and not _NAMES.search(gpu.name or ""):
            return gpu
        now = time.monotonic()
        if min((gpu.sm_percent, *gpu.recent_sm_percent)) < 100:
            self._last_below[gpu.id] = now
        if gpu.id in self._last_below and now - self._last_below[gpu.id] < UNBROKEN_SECONDS:
            return gpu
        note = "; ".join(filter(None, [NOTE, gpu.note]))
        return replace(gpu, sm_percent=None, recent_sm_percent=(), recent_seconds=0.0, note=note)
