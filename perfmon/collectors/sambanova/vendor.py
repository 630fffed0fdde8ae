"""What perfmon needs to know of SambaNova."""

from pathlib import Path

from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.sambanova.sntilestat import FOLDER, SntilestatCollector
from perfmon.collectors.sources import Command, RawOutput, Vendor


def _collectors(settings: Settings, board: LatestReadings, sysfs: Path) -> list[Collector]:
    return [SntilestatCollector(settings, board)]


_WORDS = "TILE idle exec pload aload chkpt quiesce PID USER COMMAND XRDU RDU DataScale"
_RAW_OUTPUT = RawOutput(
    (
        Command(("sntilestat", "-i", "1", "--count", "2"), _WORDS),
        Command(("sntilestat", "-i", "1", "--count", "2", "--json"), _WORDS),
    ),
    FOLDER,
)
SAMBANOVA = Vendor("sambanova", _collectors, raw_output=_RAW_OUTPUT)
