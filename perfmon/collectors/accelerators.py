"""Every accelerator's collectors. Each finds out for itself whether its source is on this node."""

from pathlib import Path

from perfmon.collectors.amd.amdgpu import AmdgpuCollector, AmdPcieCollector
from perfmon.collectors.amd.rocm_smi import RocmSmiCollector
from perfmon.collectors.base import Board, Collector, Settings
from perfmon.collectors.handover import Handover
from perfmon.collectors.nvidia.nvidia_smi import NvidiaSmiCollector
from perfmon.collectors.nvidia.nvml import NvmlCollector, NvmlLinksCollector
from perfmon.collectors.sambanova.sntilestat import SntilestatCollector


def accelerator_collectors(settings: Settings, board: Board, sysfs: Path = Path("/sys")) -> list[Collector]:
    nvml = NvmlCollector(settings, board, Handover("NVML"))
    amdgpu = AmdgpuCollector(settings, board, Handover("amdgpu's sysfs"), sysfs)
    return [
        nvml,
        NvmlLinksCollector(settings, board, nvml),
        NvidiaSmiCollector(settings, board, nvml.handover),
        SntilestatCollector(settings, board),
        amdgpu,
        RocmSmiCollector(settings, board, amdgpu.handover),
        AmdPcieCollector(settings, board, amdgpu),
    ]
