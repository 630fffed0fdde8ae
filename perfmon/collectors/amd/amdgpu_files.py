"""One AMD GPU's files under /sys/class/drm. A read may hang while the GPU resets."""

import re
import time
from pathlib import Path

from msgspec.structs import replace

from perfmon.collectors.gpus.readings import SLOW_SECONDS
from perfmon.collectors.system.procfs import read_bytes
from perfmon.parsers.rocm_smi import SHARED_POWER_NOTE, amd_id
from perfmon.parsers.values import amount, pci_address, percentage, words
from perfmon.samples.devices import DeviceStatus, Gpu, GpuDetail


def read_value(path: Path | str) -> str:
    """Empty where the driver refuses, as it does for a suspended GPU."""
    return read_bytes(str(path)).decode(errors="replace").strip()


def find_cards(drm: Path) -> list["AmdCard"]:
    """In the order of their PCI addresses, as rocm-smi numbers them. card0 is often a server's VGA chip."""
    cards = (path for path in drm.glob("card*") if re.fullmatch(r"card\d+", path.name))
    folders = sorted({(card / "device").resolve() for card in cards}, key=lambda folder: folder.name)
    ours = (folder for folder in folders if (folder / "gpu_busy_percent").exists())
    return [AmdCard(folder, index) for index, folder in enumerate(ours)]


class AmdCard:
    def __init__(self, folder: Path, index: int) -> None:
        self._folder = folder
        address = pci_address(folder.name)
        name = words(self._text("product_name"))
        self.identity = Gpu(amd_id(self._text("unique_id"), address, index), index, name, "amd", address)
        self.graphics_version = amount(self._text("ip_discovery/die/0/GC/0/major"))
        self._slow = self.identity  # with the figures that move slowly
        self._slow_due = 0.0
        self._hwmon = "hwmon"

    def _text(self, name: str) -> str:
        return read_value(f"{self._folder}/{name}")

    def _sensor(self, divisor: int, *names: str) -> int | None:
        values = (amount(self._text(f"{self._hwmon}/{name}")) for name in names)
        return next((round(value / divisor) for value in values if value is not None), None)

    def busy_percent(self) -> int | None:
        """At this instant, not over a window."""
        busy = percentage(self._text("gpu_busy_percent"))
        return None if busy is None else round(busy)

    def read(self) -> Gpu:
        busy = self.busy_percent()
        if busy is None and not (self._folder / "gpu_busy_percent").exists():
            self._slow_due = 0.0
            return self.identity.without_figures(DeviceStatus.LOST, "its sysfs files are gone")
        if time.monotonic() >= self._slow_due:
            self._read_slow()
        power = self._sensor(10**6, "power1_average", "power1_input")  # MI300 has only the second
        note = SHARED_POWER_NOTE if power == 0 else None
        return replace(
            self._slow,
            note="no utilisation: the GPU may be suspended" if busy is None else note,
            sm_percent=busy,
            memory_busy_percent=percentage(self._text("mem_busy_percent")),
            memory_used_bytes=amount(self._text("mem_info_vram_used")),
            power_watts=power or None,
            energy_joules=self._sensor(10**6, "energy1_input") or None,
        )

    def _read_slow(self) -> None:
        self._slow_due = time.monotonic() + SLOW_SECONDS
        self._hwmon = next((f"hwmon/{path.name}" for path in self._folder.glob("hwmon/hwmon*")), "hwmon")
        levels = re.findall(r"(\d{1,6})\s*mhz", self._text("pp_dpm_sclk").lower())
        self._slow = replace(
            self.identity,
            memory_total_bytes=amount(self._text("mem_info_vram_total")),
            power_limit_watts=self._sensor(10**6, "power1_cap") or None,
            temperature_celsius=self._sensor(1000, "temp1_input", "temp2_input"),  # edge, junction
            sm_clock_mhz=self._sensor(10**6, "freq1_input"),
            max_sm_clock_mhz=max(map(int, levels), default=None),
            memory_clock_mhz=self._sensor(10**6, "freq2_input"),
        )

    def uncorrected_errors(self) -> int | None:
        """Of its memory, since the driver was loaded. An MI300 has the second file."""
        counts = self._text("ras/umc_err_count") or self._text("ras/aca_umc")
        found = re.search(r"\bue: *([0-9]+)", counts)
        return amount(found[1]) if found else None

    def read_pcie(self) -> GpuDetail | None:
        """Takes a second. An upper bound: the driver counts packets, here taken to be full."""
        match [amount(word) for word in self._text("pcie_bw").split()]:
            case [int(received), int(sent), int(packet_bytes)]:
                return GpuDetail(self.identity.id, received * packet_bytes, sent * packet_bytes)
        return None
