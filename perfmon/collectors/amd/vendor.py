"""What perfmon needs to know of AMD."""

from pathlib import Path

from perfmon.collectors.amd import rocm_smi
from perfmon.collectors.amd.amdgpu import AmdgpuCollector, AmdPcieCollector
from perfmon.collectors.base import Board, Collector, Notes, Settings
from perfmon.collectors.handover import Handover
from perfmon.collectors.sources import Vendor
from perfmon.collectors.system import tools
from perfmon.parsers.topology import parse_rocm_topology
from perfmon.samples.topology import Endpoint


def _collectors(settings: Settings, board: Board, sysfs: Path) -> list[Collector]:
    amdgpu = AmdgpuCollector(settings, board, Handover("amdgpu's sysfs"), sysfs)
    return [
        amdgpu,
        rocm_smi.RocmSmiCollector(settings, board, amdgpu.handover),
        AmdPcieCollector(settings, board, amdgpu),
    ]


async def _ask_for_links(notes: Notes) -> list[Endpoint]:
    tool = tools.find(rocm_smi.TOOL, rocm_smi.FOLDER)
    for flag in ("--showtopo", "--showtoponuma"):  # the first includes the second, where it works
        output = await tools.run([tool, "--showbus", flag], notes)
        endpoints = parse_rocm_topology(output.stdout)
        if any(endpoint.links or endpoint.numa_node is not None for endpoint in endpoints):
            return endpoints
    raise tools.not_understood(output, notes)


AMD = Vendor("amd", _collectors, device_files=("/dev/kfd",), ask_for_links=_ask_for_links)
