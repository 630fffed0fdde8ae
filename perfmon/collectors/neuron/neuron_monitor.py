"""NeuronCores through one long-running neuron-monitor."""

import json
import tempfile
import time
from collections.abc import Sequence

from perfmon.collectors.base import Absent, Collector, Failed, LatestReadings, Settings
from perfmon.collectors.neuron.vendor import FOLDER, LIST, TOOL
from perfmon.collectors.system import tools
from perfmon.collectors.system.background import Background
from perfmon.parsers.neuron import Reports, device_count, parse_addresses
from perfmon.parsers.values import json_document
from perfmon.samples.devices import Gpus
from perfmon.text import plural

USUAL_PERIOD_SECONDS = 5  # its own, should it ignore the configuration
ADDRESSES_SECONDS = 3600.0  # between calls of neuron-ls
FIRST_LIST_SECONDS = 2.0


def configuration(seconds: int) -> str:
    """Only what perfmon reads. The description of the hardware always comes too."""
    metrics = [{"type": "neuroncore_counters"}, {"type": "memory_used"}]
    runtimes = [{"tag_filter": ".*", "metrics": metrics}]
    system = [{"type": "memory_info"}]  # so that a report is due even when no runtime is
    return json.dumps({"period": f"{seconds}s", "neuron_runtimes": runtimes, "system_metrics": system})


class NeuronMonitorCollector(Collector):
    name = TOOL
    finds_accelerators = True
    streams = True

    def __init__(self, settings: Settings, board: LatestReadings) -> None:
        super().__init__(settings, board)
        self._seconds = max(1, int(settings.interval))  # only whole seconds are documented
        self._patience = max(self._seconds, USUAL_PERIOD_SECONDS) + tools.PATIENCE_SECONDS
        self.deadline = 2 * self._patience
        self._stream: tools.Stream | None = None
        self._reports = Reports()
        self._addresses = Background(self._ask_for_addresses, ADDRESSES_SECONDS)

    async def read(self) -> Sequence[Gpus]:
        reading = await (self._next(self._stream) if self._stream else self._first())
        held = sum(bool(core.processes) for core in reading.gpus)
        self.notes.found = f"{plural(len(reading.gpus), 'NeuronCore')}, {held} held"
        return [reading]

    async def _first(self) -> Gpus:
        self._reports = Reports(await self._addresses.latest(FIRST_LIST_SECONDS))
        with tempfile.NamedTemporaryFile("w", prefix="perfmon-neuron-", suffix=".json") as file:
            file.write(configuration(self._seconds))
            file.flush()
            self.notes.ran = [what for what in self.notes.ran if f"{TOOL} -c" not in what]  # an earlier file
            self._stream = tools.Stream([tools.find(TOOL, FOLDER), "-c", file.name], self.notes)
            await self._stream.start()
            return await self._next(self._stream)

    async def _next(self, stream: tools.Stream) -> Gpus:
        give_up = time.monotonic() + self._patience
        while time.monotonic() < give_up:
            line = await stream.line(give_up - time.monotonic()) or ""
            report = json_document(line)
            if reading := self._reports.parse(report):
                stream.complaint = ""
                return reading
            if device_count(report) == 0:
                raise Absent("neuron-monitor finds no Neuron device")
            stream.skip(line)
        raise Failed(stream.complaint or f"no answer in {self._patience:g} s")

    async def _ask_for_addresses(self) -> dict[int, str]:
        output = await tools.run([tools.find(LIST[0], FOLDER), *LIST[1:]], self.notes)
        return parse_addresses(json_document(output.stdout))

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None
        self._addresses.close()
