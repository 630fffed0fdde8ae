"""What perfmon needs to know of AMD."""

from pathlib import Path

from perfmon.collectors.amd import rocm_smi
from perfmon.collectors.amd.amdgpu import AmdgpuCollector, AmdPcieCollector
from perfmon.collectors.amd.health import AmdHealthCollector
from perfmon.collectors.base import Absent, Collector, LatestReadings, Notes, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.sources import Command, Missing, RawOutput, Vendor
from perfmon.collectors.system import tools
from perfmon.parsers.topology import parse_rocm_topology
from perfmon.samples.topology import Endpoint


def _collectors(settings: Settings, board: LatestReadings, sysfs: Path) -> list[Collector]:
    amdgpu = AmdgpuCollector(settings, board, Failover("amdgpu's sysfs"), sysfs)
    amd_smi, handover = _amd_smi(settings, board, amdgpu.handover, sysfs)
    return [
        amdgpu,
        amd_smi,
        rocm_smi.RocmSmiCollector(settings, board, handover),
        AmdPcieCollector(settings, board, amdgpu),
        AmdHealthCollector(settings, board, amdgpu),
    ]


def _amd_smi(
    settings: Settings, board: LatestReadings, of_sysfs: Failover, sysfs: Path
) -> tuple[Collector, Failover]:
    """Its collector, and the handover through which rocm-smi then stands in."""
    try:
        tools.find("amd-smi", rocm_smi.FOLDER)
    except Absent as error:
        return Missing(settings, board, "amd-smi", str(error)), of_sysfs
    from perfmon.collectors.amd.amd_smi import AmdSmiCollector, LastResort

    handover = LastResort(of_sysfs)
    return AmdSmiCollector(settings, board, of_sysfs, handover, sysfs), handover


async def _ask_for_links(notes: Notes) -> list[Endpoint]:
    tool = tools.find(rocm_smi.TOOL, rocm_smi.FOLDER)
    for flag in ("--showtopo", "--showtoponuma"):  # the first includes the second, where it works
        output = await tools.run([tool, "--showbus", flag], notes)
        endpoints = parse_rocm_topology(output.stdout)
        if any(endpoint.links or endpoint.numa_node is not None for endpoint in endpoints):
            return endpoints
    raise tools.not_understood(output, notes)


_RAW_OUTPUT = RawOutput(
    (
        Command(("amd-smi", "version")),
        Command(("amd-smi", "static", "--asic", "--bus", "--driver", "--json")),
        Command(("amd-smi", "metric", "--json")),
        Command(("amd-smi", "monitor", "-vu", "--csv")),
        Command(("amd-smi", "process", "--json"), vocabulary="No running processes detected ns ms"),
        Command((rocm_smi.TOOL, *rocm_smi.IDENTITY, *rocm_smi.FIGURES, "--json"), vocabulary="unknown"),
        Command((rocm_smi.TOOL, "--showproductname", "--showpidgpus", "--showtopo")),
    ),
    rocm_smi.FOLDER,
    files=(
        "/sys/class/drm/card*/device/gpu_busy_percent",
        "/sys/class/drm/card*/device/ras/*umc*",
        "/sys/class/kfd/kfd/proc/*/queues/*/gpuid",
    ),
)
AMD = Vendor(
    "amd", _collectors, device_files=("/dev/kfd",), ask_for_links=_ask_for_links, raw_output=_RAW_OUTPUT
)
