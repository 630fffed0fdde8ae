"""neuron-monitor's reports."""

from typing import Any

from perfmon.parsers.logs.base import NodeLog
from perfmon.parsers.logs.json_log import JsonLog
from perfmon.parsers.neuron import Reports, report_period


class NeuronMonitor(JsonLog):
    tool = "neuron-monitor"
    seconds = 5.0  # its default period

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._reports = Reports()
        self._period = self.seconds
        self._elapsed = 0.0  # a report has no time, but says how long it covers

    def read_document(self, document: Any) -> bool:
        found = False
        for report in document if isinstance(document, list) else [document]:  # `jq -s` gathers a whole log
            if reading := self._reports.parse(report):
                self._period = report_period(report) or self._period
                self._elapsed += self._period
                self.add(reading, self.time_in(report) or self._elapsed)
                found = True
        return found
