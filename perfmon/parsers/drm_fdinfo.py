"""What Intel's xe and i915 drivers say of one open device, in /proc/PID/fdinfo."""

import re
from dataclasses import dataclass

from perfmon.parsers.values import pci_address

_LINE = re.compile(r"^drm-([\w-]{1,64}):[ \t]*(\S+)(?: (\S+))?$", re.MULTILINE)
_DEVICE_MEMORY = re.compile(r"resident-(vram|local)[0-9]*")  # xe's name, and i915's
_BYTES = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}


@dataclass(frozen=True)
class Client:
    """One opening of a device, which several descriptors and processes may share."""

    address: str
    id: str
    memory_bytes: int | None
    compute_time: int | None  # so far: in cycles with xe, and in nanoseconds with i915
    cycles: int | None  # the clock that xe measures it by
    engines: int
    only_draws: bool
    tile_bytes: tuple[int, ...] = ()  # its memory on each tile

    def busy_percent(self, before: "Client", seconds: float) -> float | None:
        """The mean over the device's compute engines, since a reading that many seconds ago."""
        if self.compute_time is None or before.compute_time is None:
            return None
        span = seconds * 1e9 if self.cycles is None or before.cycles is None else self.cycles - before.cycles
        if span <= 0 or self.compute_time < before.compute_time:
            return None
        return min(100.0, 100 * (self.compute_time - before.compute_time) / span / self.engines)


def parse_client(text: str) -> Client | None:
    """None for another kind of file, and for a driver that keeps no such figures."""
    lines = _LINE.findall(text)
    values = {name: value for name, value, _ in lines}
    counts = {
        name: int(value) * _BYTES.get(unit, 1)
        for name, value, unit in lines
        if re.fullmatch("[0-9]{1,20}", value)
    }
    address = pci_address(values.get("pdev"))
    if not address or "client-id" not in values or values.get("driver") not in ("xe", "i915"):
        return None
    regions = [size for name, size in counts.items() if _DEVICE_MEMORY.fullmatch(name)]
    compute_time = counts.get("cycles-ccs", counts.get("engine-compute"))
    return Client(
        address,
        values["client-id"],
        memory_bytes=sum(regions) if regions else None,
        compute_time=compute_time,
        cycles=counts.get("total-cycles-ccs"),
        engines=counts.get("engine-capacity-ccs") or counts.get("engine-capacity-compute") or 1,
        only_draws=not compute_time and bool(counts.get("cycles-rcs") or counts.get("engine-render")),
        tile_bytes=tuple(regions),
    )
