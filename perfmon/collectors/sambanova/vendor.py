"""What perfmon needs to know of SambaNova."""

from pathlib import Path

from perfmon.collectors.base import Board, Collector, Settings
from perfmon.collectors.sambanova.sntilestat import SntilestatCollector
from perfmon.collectors.sources import Vendor


def _collectors(settings: Settings, board: Board, sysfs: Path) -> list[Collector]:
    return [SntilestatCollector(settings, board)]


SAMBANOVA = Vendor("sambanova", _collectors)
