"""What perfmon needs to know of NVIDIA."""

from pathlib import Path

from perfmon.collectors.base import Collector, LatestReadings, Notes, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.nvidia.nvidia_smi import TOOL, NvidiaSmiCollector
from perfmon.collectors.nvidia.nvml import NvmlCollector, NvmlHealthCollector, NvmlLinksCollector
from perfmon.collectors.sources import Command, RawOutput, Vendor
from perfmon.collectors.system import tools
from perfmon.parsers.topology import parse_nvidia_topology
from perfmon.samples.topology import Endpoint


def _collectors(settings: Settings, board: LatestReadings, sysfs: Path) -> list[Collector]:
    nvml = NvmlCollector(settings, board, Failover("NVML"))
    return [
        nvml,
        NvmlLinksCollector(settings, board, nvml),
        NvmlHealthCollector(settings, board, nvml),
        NvidiaSmiCollector(settings, board, nvml.handover),
    ]


async def _ask_for_links(notes: Notes) -> list[Endpoint]:
    output = await tools.run([tools.find(TOOL), "topo", "-m"], notes)
    if endpoints := parse_nvidia_topology(output.stdout):
        return endpoints
    raise tools.not_understood(output, notes)


_QUERY = "--query-gpu=index,name,driver_version,pci.bus_id,utilization.gpu,memory.used,power.draw"
_RAW_OUTPUT = RawOutput(
    (
        Command((TOOL, _QUERY, "--format=csv")),
        Command((TOOL, "--query-compute-apps=gpu_uuid,pid,used_gpu_memory", "--format=csv")),
        Command((TOOL, "topo", "-m")),
    )
)
NVIDIA = Vendor(
    "nvidia",
    _collectors,
    device_files=("/dev/nvidiactl",),
    ask_for_links=_ask_for_links,
    raw_output=_RAW_OUTPUT,
)
