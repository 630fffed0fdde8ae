"""NVIDIA GPUs through one long-running nvidia-smi, for nodes where NVML does not load."""

import time
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from perfmon.collectors.base import Absent, Collector, LatestReadings, Notes, Settings
from perfmon.collectors.gpus.failover import Failover
from perfmon.collectors.gpus.readings import ProcessLists, summary
from perfmon.collectors.nvidia.brakes import BrakeFilter
from perfmon.collectors.system import tools
from perfmon.collectors.system.background import Background
from perfmon.parsers.nvidia import is_mps_server
from perfmon.parsers.nvidia_smi import field_name, parse_compute_apps, parse_field_help, parse_gpu, parse_row
from perfmon.parsers.values import amount, words
from perfmon.samples.devices import DeviceStatus, Gpu, Gpus

TOOL = "nvidia-smi"
FIELDS = ("index", "uuid", "name", "pci.bus_id", "utilization.gpu", "utilization.memory")
FIELDS_IF_OFFERED = (  # one unknown field fails the whole query; of each group, the first on offer
    ("memory.used",),
    ("memory.total",),
    ("memory.reserved",),
    ("power.draw", "power.draw.average", "power.draw.instant"),
    ("enforced.power.limit", "power.limit"),
    ("temperature.gpu",),
    ("clocks.sm",),
    ("clocks.max.sm",),
    ("clocks.mem",),
    ("clocks_event_reasons.active", "clocks_throttle_reasons.active"),
    ("mig.mode.current",),
    ("kmd_version", "driver_version"),
)
NO_GPU_STATUSES = (6, 9, 12)  # no device, no driver, no library
APPS_SECONDS = 1.9


class ComputeApps:
    """Each GPU's processes. The tool's loop mode cannot say that a list is empty, so it is run anew."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self.lookup = Background(self._run, APPS_SECONDS)

    async def latest(self) -> ProcessLists | None:
        return await self.lookup.latest(first_wait=1.0)

    async def _run(self) -> ProcessLists:
        query = "--query-compute-apps=gpu_uuid,pid,used_gpu_memory,process_name"
        output = await tools.run([tools.find(TOOL), query, "--format=csv"], self._notes)
        lists = parse_compute_apps(output.stdout)
        if lists is None:
            raise tools.not_understood(output, self._notes)
        return {
            gpu: tuple(process for process in listed if not is_mps_server(process.name))
            for gpu, listed in lists.items()
        }

    def close(self) -> None:
        self.lookup.close()


class NvidiaSmiCollector(Collector):
    name = TOOL
    finds_accelerators = True
    streams = True

    def __init__(self, settings: Settings, board: LatestReadings, handover: Failover) -> None:
        super().__init__(settings, board)
        self.deadline = 20.0 + settings.interval
        self._handover = handover
        self._apps = ComputeApps(self.notes)
        self._stream: tools.Stream | None = None
        self._fields: list[str] = []
        self._known: dict[int, Gpu] = {}  # every GPU seen, so that one that drops out stays, as lost
        self._rounds: tools.Rounds[Gpu] = tools.Rounds(lambda gpu: (gpu.index,))
        self._brakes: defaultdict[int, BrakeFilter] = defaultdict(BrakeFilter)
        self._driver: str | None = None

    async def read(self) -> Sequence[Gpus]:
        await self._handover.stand_in()
        found = await self._round(self._stream or await self._start())
        lists = await self._apps.latest()
        await self._handover.stand_in()
        gpus = []
        for index, known in sorted((found | self._known).items()):
            gpu = found.get(index)
            if gpu is None or gpu.status == DeviceStatus.LOST:
                gpu = known.without_figures(
                    DeviceStatus.LOST, gpu.note if gpu else "nvidia-smi no longer lists it"
                )
            elif lists is None:
                gpu = replace(gpu, note=gpu.note or f"no process list: {self._apps.lookup.problem}")
            else:
                gpu = replace(gpu, processes=lists.get(gpu.id, ()))
            gpu = replace(gpu, clock_reasons=self._brakes[index].lasting(gpu.clock_reasons, time.monotonic()))
            self._known[index] = gpu
            gpus.append(gpu)
        reading = Gpus(tuple(gpus), self._driver)
        self.notes.found = summary(reading)
        return [reading]

    async def _start(self) -> tools.Stream:
        tool = tools.find(TOOL)
        output = await tools.run([tool, "--help-query-gpu"], self.notes)
        offered = parse_field_help(output.stdout)
        if not offered:
            failure = tools.not_understood(output, self.notes)
            raise Absent(str(failure)) if output.status in NO_GPU_STATUSES else failure
        choices = ([field for field in group if field in offered] for group in FIELDS_IF_OFFERED)
        fields = [*FIELDS, *(choice[0] for choice in choices if choice)]
        self._fields = [field_name(field) for field in fields]
        query = [f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
        loop = ["-lms", str(round(self.settings.interval * 1000))]
        self._stream = tools.Stream([tool, *query, *loop], self.notes)
        await self._stream.start()
        return self._stream

    async def _round(self, stream: tools.Stream) -> dict[int, Gpu]:
        try:
            gpus = await self._rounds.next(stream, self._parse, self.settings.interval)
        except tools.Ended as end:
            if end.status in NO_GPU_STATUSES and not self._known:
                raise Absent(str(end)) from end
            raise
        return {gpu.index: gpu for gpu in gpus}

    def _parse(self, line: str) -> list[Gpu] | None:
        row = parse_row(self._fields, line)
        if row is None or amount(row["index"]) is None:
            return None
        self._driver = words(row.get("driver_version")) or self._driver
        return [parse_gpu(row)]

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None
        self._apps.close()
        self._handover.stand_down()
