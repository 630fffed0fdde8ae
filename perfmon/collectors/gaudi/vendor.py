"""What perfmon needs to know of Gaudi."""

from pathlib import Path

from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.collectors.sources import Command, Missing, RawOutput, Vendor
from perfmon.collectors.system import tools

TOOL = "hl-smi"
IDENTITY = "index,module_id,bus_id,uuid,name,driver_version"
FIGURES = "utilization.aip,memory.used,memory.total,power.draw,temperature.aip"
QUERY = ("-Q", f"{IDENTITY},{FIGURES}", "-f", "csv,nounits")


def _collectors(settings: Settings, board: LatestReadings, sysfs: Path) -> list[Collector]:
    try:
        tools.find(TOOL)
    except Absent as error:
        return [Missing(settings, board, TOOL, str(error))]
    from perfmon.collectors.gaudi.hl_smi import HlSmiCollector

    return [HlSmiCollector(settings, board, sysfs)]


_WORDS = "HL SMI Driver Version AIP Name Compute Processes Memory PID Type Process name Usage Util Bus Id"
_RAW_OUTPUT = RawOutput((Command((TOOL, *QUERY)), Command((TOOL,), _WORDS)))
GAUDI = Vendor(
    "gaudi", _collectors, device_files=("/dev/accel/accel[0-9]*", "/dev/hl[0-9]*"), raw_output=_RAW_OUTPUT
)
