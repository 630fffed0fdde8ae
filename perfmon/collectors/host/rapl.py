"""The energy counters of the CPU packages and their memory."""

from collections.abc import Sequence
from pathlib import Path

from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.samples import AnyReading
from perfmon.samples.host import EnergyZone, HostEnergy

POWERCAP = Path("/sys/class/powercap")


class RaplCollector(Collector):
    name = "rapl"
    every = 5.0  # a counter takes minutes to wrap

    def __init__(self, settings: Settings, board: LatestReadings, root: Path = POWERCAP) -> None:
        super().__init__(settings, board)
        self._root = root
        self._zones: list[EnergyZone] = []

    async def read(self) -> Sequence[AnyReading]:
        try:
            self._zones = self._zones or self._find_zones()
            zones = tuple(
                EnergyZone(
                    zone.id, zone.name, _joules(self._root / zone.id / "energy_uj"), zone.wraps_at_joules
                )
                for zone in self._zones
            )
        except PermissionError as error:
            raise Absent(f"only root may read the energy counters in {self._root}") from error
        return [HostEnergy(zones)]

    def close(self) -> None:
        self._zones = []

    def _find_zones(self) -> list[EnergyZone]:
        self.notes.running(str(self._root))
        # AMD's zones have this name too. The intel-rapl-mmio zones repeat the packages.
        zones = [
            EnergyZone(
                folder.name, (folder / "name").read_text().strip(), 0, _joules(folder / "max_energy_range_uj")
            )
            for folder in sorted(self._root.glob("intel-rapl:*"))
        ]
        if not zones:
            raise Absent(f"no RAPL zones in {self._root}")
        self.notes.found = ", ".join(zone.name for zone in zones)
        return zones


def _joules(path: Path) -> float:
    return round(int(path.read_text()) / 1e6, 2)
