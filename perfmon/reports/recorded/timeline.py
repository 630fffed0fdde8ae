"""A run's course: every tick for a spreadsheet, or a few hundred points for the plots."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from perfmon.moments import iso_time
from perfmon.reports.document import Chart, Point, Row
from perfmon.reports.recorded.lead_in import LeadInFilter
from perfmon.reports.recorded.node import GAP_SECONDS, Moment, NodeTotals
from perfmon.samples import Sample, Tick
from perfmon.units import GIB, MIB

MOST_POINTS = 480
FINEST_SECONDS = 0.125
LEAST_TOP_MB_PER_SECOND = 10.0  # so that a trickle does not fill its plot
MEMORY = Moment._fields.index("memory_bytes")


def series_rows(samples: Iterable[Sample]) -> Iterator[Row]:
    """A header, then a row for each tick of each node."""
    yield ("time", "elapsed_seconds", "node", *Moment._fields)
    nodes: dict[str, NodeTotals] = {}
    start = None
    for sample in chain.from_iterable(map(LeadInFilter().counted, samples)):
        if sample.reading is None or not sample.node:
            continue
        start = sample.time if start is None else start
        node = nodes.get(sample.node) or nodes.setdefault(sample.node, NodeTotals(sample.node, sample.time))
        node.add(sample.time, sample.reading)
        if isinstance(sample.reading, Tick):
            figures = (None if value is None else round(value, 2) for value in node.moment())
            yield (iso_time(sample.wall), round(sample.time - start, 3), node.name, *figures)


def _joined(stretches: Iterable[tuple[float, float]], nearest: float) -> list[tuple[float, float]]:
    """In order, with those that overlap or nearly do as one."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(stretches):
        if joined and start <= joined[-1][1] + nearest:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


class _Bucket:
    def __init__(self) -> None:
        self.sums = [0.0] * len(Moment._fields)
        self.counts = [0] * len(Moment._fields)
        self.most_memory = 0.0
        self.elapsed = 0.0
        self.ticks = 0

    def take(self, other: "_Bucket") -> None:
        self.sums = [a + b for a, b in zip(self.sums, other.sums, strict=True)]
        self.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        self.most_memory = max(self.most_memory, other.most_memory)
        self.elapsed += other.elapsed
        self.ticks += other.ticks

    def value(self, column: int) -> float | None:
        if not self.counts[column]:
            return None
        return self.most_memory if column == MEMORY else self.sums[column] / self.counts[column]


class Timeline:
    """Means over the nodes, in buckets that double in width as the run goes on. Memory keeps its peaks."""

    def __init__(self) -> None:
        self._width = FINEST_SECONDS
        self._buckets: dict[int, _Bucket] = {}
        self._interval = 0.0

    def add(self, elapsed: float, interval: float, moment: Moment) -> None:
        self._interval = interval
        while elapsed >= self._width * MOST_POINTS:
            self._widen()
        number = int(elapsed // self._width)
        bucket = self._buckets.get(number) or self._buckets.setdefault(number, _Bucket())
        for column, value in enumerate(moment):
            if value is not None:
                bucket.sums[column] += value
                bucket.counts[column] += 1
        bucket.most_memory = max(bucket.most_memory, moment.memory_bytes or 0)
        bucket.elapsed += elapsed
        bucket.ticks += 1

    def _widen(self) -> None:
        narrow, self._buckets = self._buckets, {}
        self._width *= 2
        for number, bucket in narrow.items():
            self._buckets.setdefault(number // 2, _Bucket()).take(bucket)

    def _points(self, field: str, unit: float, time_unit: float) -> list[Point]:
        column, points = Moment._fields.index(field), list[Point]()
        longest, before = max(GAP_SECONDS, 3 * self._interval, 3 * self._width), None
        for _, bucket in sorted(self._buckets.items()):
            elapsed, value = bucket.elapsed / bucket.ticks, bucket.value(column)
            if value is None:
                continue
            if before is not None and elapsed - before > longest:
                points.append((elapsed / time_unit, None))
            points.append((elapsed / time_unit, value / unit))
            before = elapsed
        return points

    def charts(
        self,
        cores: float | None,
        memory_limit: float | None,
        several_nodes: bool,
        stalls: Iterable[tuple[float, float]] = (),
    ) -> list[Chart]:
        """`stalls` are stretches of elapsed seconds."""
        peak = max((bucket.most_memory for bucket in self._buckets.values()), default=0)
        memory_label, memory_unit = ("GiB", GIB) if peak >= GIB else ("MiB", MIB)
        if memory_limit and memory_limit >= 10 * peak:  # it would flatten the line
            memory_limit = None
        each = ", mean of the nodes" if several_nodes else ""
        devices = {"mean": "device_percent", "lowest": "lowest_device_percent"}
        storage = {"read": "read_bytes_per_second", "written": "written_bytes_per_second"}
        network = {"received": "received_bytes_per_second", "sent": "sent_bytes_per_second"}
        if self._points(devices["mean"], 1, 1) == self._points(devices["lowest"], 1, 1):
            devices = {"busy": devices["mean"]}
        charts = [
            self._chart("Devices", "% busy", 1, devices, top=100),
            self._chart(f"Busy cores{each}", "cores", 1, {"busy": "busy_cores"}, limit=cores),
            self._chart(
                "Memory", memory_label, memory_unit, {"footprint": "memory_bytes"}, limit=memory_limit
            ),
            self._chart(f"Storage{each}", "MB/s", 1e6, storage, least_top=LEAST_TOP_MB_PER_SECOND),
            self._chart(f"Network{each}", "MB/s", 1e6, network, least_top=LEAST_TOP_MB_PER_SECOND),
            self._chart(f"Power{each}", "W", 1, {"power": "power_watts"}),
        ]
        _, time_unit = self._time_axis()
        shaded = [(start / time_unit, end / time_unit) for start, end in _joined(stalls, self._width)]
        return [replace(chart, stalls=shaded) for chart in charts if chart]

    def _time_axis(self) -> tuple[str, int]:
        """Its unit, and the seconds in that."""
        span = self._width * max(self._buckets, default=0)
        if span > 3 * 3600:
            return "hours", 3600
        return ("minutes", 60) if span > 5 * 60 else ("seconds", 1)

    def _chart(
        self,
        title: str,
        label: str,
        unit: float,
        fields: dict[str, str],
        *,
        limit: float | None = None,
        top: float | None = None,
        least_top: float = 0.0,
    ) -> Chart | None:
        """None if there is no course to show: one point, or all 0 with no limit to see that against."""
        x_label, time_unit = self._time_axis()
        series = {
            name: line for name, field in fields.items() if (line := self._points(field, unit, time_unit))
        }
        points = [point for line in series.values() for point in line]
        if len(points) < 2 or not (limit or top or any(y for _, y in points)):
            return None
        if all((y or 0) < least_top for _, y in points) and least_top:
            top = least_top
        if limit:
            series["limit"] = [(points[0][0], limit / unit), (points[-1][0], limit / unit)]
        return Chart(title, x_label, label, series, ("limit",), y_top=top)
