"""The metrics: each job's snapshot, as Prometheus reads it. docs/unattended.md lists them."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from weakref import WeakKeyDictionary

from prometheus_client import Metric
from prometheus_client.registry import Collector

from perfmon.model.snapshot import GpuView, HostView, NodeView, TileView
from perfmon.monitor import Monitor
from perfmon.samples import Sample, Status
from perfmon.unattended.by_job import NO_JOB, JobMonitors
from perfmon.unattended.lost_time import LostTime

# Each is perfmon_NAME. One that ends in _total is a counter, and the rest are gauges.
DESCRIPTIONS = {
    "verdict": "1 for the state that the job is in.",
    "finding": "1 while this cause stands.",
    "lost_seconds_total": "The device's time that was lost to this cause.",
    "steps_per_second": "The step rate of the trainer on this device.",
    "device_busy_ratio": "The share of the last interval in which the device read busy.",
    "device_memory_used_bytes": "The device's memory in use.",
    "device_memory_total_bytes": "The device's memory.",
    "device_power_watts": "The power that the device draws.",
    "device_power_limit_watts": "The most power that the device may draw.",
    "device_temperature_celsius": "The device's temperature.",
    "device_info": "1, with the device's id and model.",
    "host_busy_cores": "How many of the allowed cores are busy.",
    "host_allowed_cores": "The cores that the job may use.",
    "host_memory_used_bytes": "The host memory in use.",
    "host_memory_limit_bytes": "The host memory that the job may use.",
    "job_info": "1, with the job's owner.",
    "collector_up": "1 if this source of readings answers, and 0 if it is here and fails.",
    "last_reading_timestamp_seconds": "When the last round of readings ended.",
}


class _Families:
    def __init__(self) -> None:
        self.by_name: dict[str, Metric] = {}

    def add(self, name: str, value: float | None, **labels: str | None) -> None:
        """An unknown figure is left out, and so is an empty label."""
        if value is None:
            return
        if name not in self.by_name:
            kind = "counter" if name.endswith("_total") else "gauge"
            self.by_name[name] = Metric(f"perfmon_{name.removesuffix('_total')}", DESCRIPTIONS[name], kind)
        given = {label: str(text) for label, text in labels.items() if text}
        self.by_name[name].add_sample(f"perfmon_{name}", given, value)


class NodeMetrics(Collector):
    """A scrape reads what has been folded so far, on its own thread, and never calls a driver."""

    def __init__(self) -> None:
        self.monitors = JobMonitors()
        self._lock = threading.Lock()
        self._lost: WeakKeyDictionary[Monitor, LostTime] = WeakKeyDictionary()

    def add(self, sample: Sample) -> bool:
        """True after a round of readings."""
        with self._lock:
            return self.monitors.add(sample)

    def collect(self) -> Iterable[Metric]:
        families = _Families()
        with self._lock:
            nodes = {job: monitor.snapshot().nodes[0] for job, monitor in self.monitors.by_job.items()}
            for job_id, node in nodes.items():
                _add_job(families, job_id, node)
                _add_lost_time(families, job_id, node, self._lost_time(self.monitors.by_job[job_id]))
            if nodes:
                _add_node(families, list(nodes.values()))
                families.add("last_reading_timestamp_seconds", self.monitors.wall)
        return families.by_name.values()

    def _lost_time(self, monitor: Monitor) -> LostTime:
        lost = self._lost.setdefault(monitor, LostTime())
        lost.update(monitor.ledger.lost_totals())
        return lost


def _labels_by_id(node: NodeView) -> Mapping[str, str]:
    return {device.id: device.label for device in node.devices}


def _add_job(families: _Families, job_id: str, node: NodeView) -> None:
    families.add("verdict", 1, job_id=job_id, state=node.verdict.state)
    if node.job and job_id != NO_JOB:
        families.add("job_info", 1, job_id=job_id, user=node.job.user)
    _add_host(families, job_id, node.host)
    for device in node.devices:
        if device.ours:
            _add_device(families, job_id, device)
    labels = _labels_by_id(node)
    standing = {
        (finding.cause, labels.get(device_id))
        for finding in node.findings
        for device_id in finding.devices or ("",)
    }
    for cause, label in standing:
        families.add("finding", 1, job_id=job_id, cause=cause, device=label)
    _add_step_rates(families, job_id, node)


def _add_step_rates(families: _Families, job_id: str, node: NodeView) -> None:
    """Of several trainers on one device, or with none, the slowest."""
    labels = _labels_by_id(node)
    rates: dict[str | None, list[float]] = defaultdict(list)
    for process in node.processes:
        if process.ours and process.progress:
            for device_id in process.devices or ("",):
                rates[labels.get(device_id)].append(process.progress.steps_per_second)
    for label, of_trainers in rates.items():
        families.add("steps_per_second", min(of_trainers), job_id=job_id, device=label)


def _add_lost_time(families: _Families, job_id: str, node: NodeView, lost: LostTime) -> None:
    """A trainer with no device is known by its PID, which must not become a label."""
    labels = _labels_by_id(node)
    totals: dict[tuple[str, str | None], float] = defaultdict(float)
    for key, seconds in lost.seconds.items():
        totals[key.cause, labels.get(key.device)] += seconds
    for (cause, label), seconds in totals.items():
        families.add("lost_seconds_total", round(seconds, 3), job_id=job_id, cause=cause, device=label)


def _add_host(families: _Families, job_id: str, host: HostView) -> None:
    families.add("host_busy_cores", host.busy_cores, job_id=job_id)
    families.add("host_allowed_cores", host.allowed_cores, job_id=job_id)
    families.add("host_memory_used_bytes", host.memory_used_bytes, job_id=job_id)
    families.add("host_memory_limit_bytes", host.memory_limit_bytes, job_id=job_id)


def _add_device(families: _Families, job_id: str, device: GpuView | TileView) -> None:
    labels = {"job_id": job_id, "device": device.label}
    if device.busy_percent is not None:
        families.add("device_busy_ratio", round(device.busy_percent / 100, 4), **labels)
    if isinstance(device, GpuView):
        families.add("device_memory_used_bytes", device.memory_used_bytes, **labels)
        families.add("device_memory_total_bytes", device.memory_total_bytes, **labels)
        families.add("device_power_watts", device.power_watts, **labels)
        families.add("device_power_limit_watts", device.power_limit_watts, **labels)
        families.add("device_temperature_celsius", device.temperature_celsius, **labels)


def _add_node(families: _Families, views: list[NodeView]) -> None:
    """What belongs to no job. Every job's view lists all the devices and the collectors."""
    taken = {device.id for view in views for device in view.devices if device.ours}
    node = views[0]
    for device in node.devices:
        if device.id not in taken:
            _add_device(families, NO_JOB, device)
        model = device.name if isinstance(device, GpuView) else None
        simulated = "true" if node.simulated else None
        families.add("device_info", 1, device=device.label, id=device.id, model=model, simulated=simulated)
    for collector in node.collectors:
        if collector.status != Status.ABSENT:
            families.add("collector_up", int(collector.status == Status.OK), collector=collector.name)
