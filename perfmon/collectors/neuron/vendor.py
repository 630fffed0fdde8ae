"""What perfmon needs to know of AWS Neuron."""

from pathlib import Path

from perfmon.collectors.base import Absent, Collector, LatestReadings, Settings
from perfmon.collectors.sources import Command, Missing, RawOutput, Vendor
from perfmon.collectors.system import tools

TOOL = "neuron-monitor"
FOLDER = "/opt/aws/neuron/bin"
LIST = ("neuron-ls", "--json-output")


def _collectors(settings: Settings, board: LatestReadings, sysfs: Path) -> list[Collector]:
    try:
        tools.find(TOOL, FOLDER)
    except Absent as error:
        return [Missing(settings, board, TOOL, str(error))]
    from perfmon.collectors.neuron.neuron_monitor import NeuronMonitorCollector

    return [NeuronMonitorCollector(settings, board)]


_WORDS = "trainium trainium2 trainium3 inferentia inferentia2 v1 v2 v3 v4"
_RAW_OUTPUT = RawOutput((Command(LIST, _WORDS), Command((TOOL,), _WORDS, lines=1)), FOLDER)
NEURON = Vendor("neuron", _collectors, device_files=("/dev/neuron[0-9]*",), raw_output=_RAW_OUTPUT)
