"""What perfmon needs to know of Intel's GPUs."""

import os
import re
import shutil
from pathlib import Path

from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.sources import Command, Missing, RawOutput, Vendor
from perfmon.collectors.system import procfs

TOOL, SYSFS_SOURCE = "xpu-smi", "intel-drm"
DRIVERS = ("i915", "xe")
DISCOVERY = ("discovery", "-j")
DUMP = ("dump", "-d", "-1", "-m", "0,1,2,3,5,18")  # utilisation, power, clock, temperature and memory
BUILT_IN_BUS = "0000:00:"  # where a processor's own graphics are


def tile_memory_dump(tile: int) -> tuple[str, ...]:
    """Two samples, since the first may have no figures."""
    return ("dump", "-d", "-1", "-t", str(tile), "-m", "18", "-i", "1", "-n", "2")


def card_folders(sysfs: Path) -> list[Path]:
    """Those of the discrete GPUs under /sys/class/drm, by PCI address."""
    drm = sysfs / "class/drm"
    cards = (drm / name for name in procfs.list_folder(str(drm)) if re.fullmatch("card[0-9]+", name))
    intel = (card for card in cards if _linked_name(card / "device/driver") in DRIVERS)
    addresses = {card: _linked_name(card / "device") for card in intel}
    discrete = (card for card, address in addresses.items() if not address.startswith(BUILT_IN_BUS))
    return sorted(discrete, key=addresses.__getitem__)


def _linked_name(link: Path) -> str:
    try:
        return os.path.basename(os.readlink(link))
    except OSError:
        return ""


def _collectors(settings: Settings, board: LatestReadings, sysfs: Path) -> list[Collector]:
    no_tool = Missing(settings, board, TOOL, f"no {TOOL} on PATH")
    folders = card_folders(sysfs)
    if not folders and not shutil.which(TOOL):
        return [
            no_tool,
            Missing(settings, board, SYSFS_SOURCE, f"no discrete Intel GPU in {sysfs}/class/drm"),
        ]
    from perfmon.collectors.intel.drm import Cards, DrmCollector
    from perfmon.collectors.intel.xpu_smi import XpuSmiCollector

    handover = Failover(TOOL)
    return [
        XpuSmiCollector(settings, board, handover, Cards(folders)),
        DrmCollector(settings, board, handover, Cards(folders)),
    ]


_RAW_OUTPUT = RawOutput(
    (
        Command((TOOL, "-v")),
        Command((TOOL, *DISCOVERY)),
        Command((TOOL, *DUMP, "-i", "1", "-n", "3")),
        Command((TOOL, *tile_memory_dump(1))),
        Command((TOOL, "stats", "-d", "0", "-j")),
        Command((TOOL, "ps"), vocabulary="PID Command DeviceID SHR MEM xpu smi"),
    ),
    files=(
        "/sys/class/drm/card*/lmem_*_bytes",
        "/sys/class/drm/card*/device/hwmon/hwmon*/name",
        "/sys/class/drm/card*/device/hwmon/hwmon*/energy*_input",
        "/sys/class/drm/card*/clients/*/pid",
        "/sys/class/drm/card*/clients/*/busy/4",
        "/sys/class/drm/card*/clients/*/total_device_memory_buffer_objects/created_bytes",
    ),
    open_devices=("/dev/dri/renderD*",),
)
INTEL = Vendor("intel", _collectors, device_files=("/dev/dri/renderD*",), raw_output=_RAW_OUTPUT)
