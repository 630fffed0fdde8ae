"""A run's course: every tick for a spreadsheet, or a few hundred points for the plots."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timezone

from perfmon.reports.document import Chart, Point, Row
from perfmon.reports.recorded.node import GAP_SECONDS, Moment, NodeTotals
from perfmon.samples import Sample, Tick
from perfmon.units import GIB, MIB

MOST_POINTS = 480
FINEST_SECONDS = 0.125
MEMORY = Moment._fields.index("memory_bytes")


def series_rows(samples: Iterable[Sample]) -> Iterator[Row]:
    """A header, then a row for each tick of each node."""
    yield ("time", "elapsed_seconds", "node", *Moment._fields)
    nodes: dict[str, NodeTotals] = {}
    start = None
    for sample in samples:
        if sample.reading is None or not sample.node:
            continue
        start = sample.time if start is None else start
        node = nodes.get(sample.node) or nodes.setdefault(sample.node, NodeTotals(sample.node, sample.time))
        node.add(sample.time, sample.reading)
        if isinstance(sample.reading, Tick):
            stamp = datetime.fromtimestamp(sample.wall, timezone.utc).isoformat(timespec="milliseconds")
            figures = (None if value is None else round(value, 2) for value in node.moment())
            yield (stamp.replace("+00:00", "Z"), round(sample.time - start, 3), node.name, *figures)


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

    def points(self, field: str, unit: float = 1.0, time_unit: float = 1.0) -> list[Point]:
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

    def charts(self, cores: float | None, memory_limit: float | None, several_nodes: bool) -> list[Chart]:
        span = self._width * max(self._buckets, default=0)
        x_label, time_unit = (
            ("hours", 3600) if span > 10800 else ("minutes", 60) if span > 300 else ("seconds", 1)
        )
        peak = max((bucket.most_memory for bucket in self._buckets.values()), default=0)
        memory_unit, memory_label = (GIB, "GiB") if peak >= GIB else (MIB, "MiB")
        each = ", mean of the nodes" if several_nodes else ""
        charts = []

        def chart(
            title: str, label: str, unit: float, fields: dict[str, str], limit: float | None = None
        ) -> None:
            lines = {name: self.points(field, unit, time_unit) for name, field in fields.items()}
            series = {name: line for name, line in lines.items() if line}
            if len(series) == 2 and label == "% busy" and series["mean"] == series["lowest"]:
                del series["lowest"]
            if series:
                line = next(iter(series.values()))
                series |= (
                    {"limit": [(line[0][0], limit / unit), (line[-1][0], limit / unit)]} if limit else {}
                )
                top = 100 if label == "% busy" else None
                charts.append(Chart(title, x_label, label, series, ("limit",), y_top=top))

        chart("Devices", "% busy", 1, {"mean": "device_percent", "lowest": "lowest_device_percent"})
        chart(f"Busy cores{each}", "cores", 1, {"busy": "busy_cores"}, cores)
        near_limit = (
            memory_limit if memory_limit and memory_limit < 10 * peak else None
        )  # or it flattens the line
        chart("Memory", memory_label, memory_unit, {"footprint": "memory_bytes"}, near_limit)
        chart(
            f"Storage{each}",
            "MB/s",
            1e6,
            {"read": "read_bytes_per_second", "written": "written_bytes_per_second"},
        )
        chart(
            f"Network{each}",
            "MB/s",
            1e6,
            {"received": "received_bytes_per_second", "sent": "sent_bytes_per_second"},
        )
        chart(f"Power{each}", "W", 1, {"power": "power_watts"})
        return charts
