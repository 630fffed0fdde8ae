"""The vendors of accelerators. Each finds out for itself whether its devices are on this node."""

import glob
from pathlib import Path

from perfmon.collectors.amd.vendor import AMD
from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.gaudi.vendor import GAUDI
from perfmon.collectors.intel.vendor import INTEL
from perfmon.collectors.neuron.vendor import NEURON
from perfmon.collectors.nvidia.vendor import NVIDIA
from perfmon.collectors.sambanova.vendor import SAMBANOVA

VENDORS = (NVIDIA, SAMBANOVA, AMD, INTEL, NEURON, GAUDI)


def accelerator_collectors(
    settings: Settings, board: LatestReadings, sysfs: Path = Path("/sys")
) -> list[Collector]:
    return [collector for vendor in VENDORS for collector in vendor.collectors(settings, board, sysfs)]


def device_files() -> list[str]:
    """Those on this node, of every vendor. Whoever computes on a device has one of them open."""
    return [path for vendor in VENDORS for pattern in vendor.device_files for path in glob.glob(pattern)]
