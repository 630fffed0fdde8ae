"""A whole run's figures. The field names are the JSON's keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from perfmon.diagnosis.roofs import nearer_roof
from perfmon.model.devices import natural_order
from perfmon.reports.figures import Spread, known, mean, ratio, scaled, spread, total
from perfmon.reports.recorded.devices import EXECUTING, TILE_STATES, GpuTotals
from perfmon.reports.recorded.findings import WORKING, RunFinding, gpu_time
from perfmon.reports.recorded.hosts import NODE, HostFigures, Transfer, host_figures, own_gpus
from perfmon.reports.recorded.node import NodeTotals
from perfmon.reports.recorded.ranks import RankFigures, rank_figures, slow_and_waited
from perfmon.reports.recorded.request import Request, fitted_request
from perfmon.reports.recorded.steps import Steps
from perfmon.samples.run import RunResult


@dataclass(frozen=True)
class TimeShare:
    state: str
    share: float
    device_hours: float


@dataclass(frozen=True)
class DeviceFigures:
    node: str
    id: str
    label: str
    name: str | None
    busy_percent: float | None
    peak_memory_bytes: int | None = None
    energy_joules: float | None = None
    mean_watts: float | None = None
    pcie_bytes_per_second: float | None = None  # both ways, like the link's
    link_bytes_per_second: float | None = None
    pipe_active_percent: float | None = None
    dram_active_percent: float | None = None


@dataclass(frozen=True)
class Summary:
    command: str | None
    exit_status: int | None
    job: str | None
    real_seconds: float
    user_seconds: float | None
    sys_seconds: float | None
    cpu_seconds: float | None
    cores: float | None
    busy_cores: float | None
    cpu_efficiency: float | None
    device_percent: float | None
    peak_memory_bytes: int | None  # of the node with the most
    memory_limit_bytes: int | None
    energy_joules: float | None
    mean_watts: float | None
    storage: Transfer
    network: Transfer
    infiniband: Transfer
    gpu_time: list[TimeShare] | None
    tile_time: list[TimeShare] | None
    nearer_gpu_roof: str | None
    balance: dict[str, Spread | None]
    slow_ranks: list[int] | None
    waited_seconds: float | None
    counters: dict[str, float | None] | None
    instructions_per_cycle: float | None
    request: Request | None
    nodes: list[HostFigures]
    gpus: list[DeviceFigures]
    tiles: list[DeviceFigures]
    ranks: list[RankFigures]
    energy_seconds: float | None = None  # what the energy and the mean power cover
    unread_seconds: float = 0.0  # with no readings, on the node that has most
    unused_devices: Sequence[DeviceFigures] = ()  # left out of every other figure
    steps: Steps | None = None

    @property
    def working_share(self) -> float | None:
        """Of the devices' time. Unlike busy time, it leaves out spinning, throttling and loading."""
        parts = (*(self.gpu_time or ()), *(self.tile_time or ()))
        working = sum(part.device_hours for part in parts if part.state in (WORKING, EXECUTING))
        return ratio(working, sum(part.device_hours for part in parts))


def summarize(tasks: Sequence[NodeTotals], findings: list[RunFinding]) -> Summary:
    hosts: dict[str, list[NodeTotals]] = {}
    for task in tasks:
        hosts.setdefault(task.host_name, []).append(task)
    nodes = [host_figures(group) for group in hosts.values()]
    results = [task.result for task in tasks if task.result]
    gpu_totals = {(name, key): gpu for name, group in hosts.items() for key, gpu in own_gpus(group).items()}
    gpus = [_gpu(name, gpu) for (name, _), gpu in sorted(gpu_totals.items(), key=_by_place)]
    tiles, tile_time = _tiles(tasks)
    ranks = rank_figures(tasks)
    slow_ranks, waited = slow_and_waited(ranks, findings)
    user, system = _user_and_system(tasks, nodes)
    cores, busy = total(node.cores for node in nodes), total(node.busy_cores for node in nodes)
    efficiency = ratio(busy, total(node.cores for node in nodes if node.busy_cores is not None))
    fullest = max(nodes, key=lambda node: node.peak_memory_bytes or 0)
    energy = [part for node in nodes for part in node.energy]
    joules = total(part.joules for part in energy)
    # A meter that falls silent adds no more energy, so the parts' own means do not add up to the run's.
    energy_seconds = max((part.joules / part.mean_watts for part in energy), default=None)
    counters = _counters(results)
    commands = [result.command for result in results] + [task.processes.command for task in tasks]
    jobs = [result.job for result in results] + [job.latest.id for task in tasks for job in task.own_jobs()]
    return Summary(
        command=next(filter(None, commands), None),
        exit_status=max((result.exit_status for result in results), key=abs, default=None),
        job=next(filter(None, jobs), None),
        real_seconds=_real_seconds(tasks),
        user_seconds=user,
        sys_seconds=system,
        cpu_seconds=total(node.cpu_seconds for node in nodes),
        cores=cores,
        busy_cores=busy,
        cpu_efficiency=None if efficiency is None else min(1.0, efficiency),
        device_percent=_device_percent(gpu_totals.values(), tasks),
        peak_memory_bytes=fullest.peak_memory_bytes,
        memory_limit_bytes=fullest.memory_limit_bytes,
        energy_joules=joules,
        mean_watts=ratio(joules, energy_seconds),
        storage=Transfer.sum([node.storage for node in nodes]),
        network=Transfer.sum([node.network for node in nodes]),
        infiniband=Transfer.sum([node.infiniband for node in nodes]),
        gpu_time=_shares(gpu_time(gpu_totals, findings)),
        tile_time=_shares(tile_time),
        nearer_gpu_roof=nearer_roof(*roof_activity(gpus)),
        balance={
            "device_percent": _spread([device.busy_percent for device in (*gpus, *tiles)]),
            "rank_busy_cores": _spread([ratio(rank.cpu_seconds, rank.wall_seconds) for rank in ranks]),
            "rank_mpi_share": _spread([ratio(rank.mpi_seconds, rank.wall_seconds) for rank in ranks]),
            "node_busy_cores": _spread([node.busy_cores for node in nodes]),
            "node_device_percent": _spread([node.device_percent for node in nodes]),
        },
        slow_ranks=slow_ranks,
        waited_seconds=waited,
        counters=counters or None,
        instructions_per_cycle=ratio(counters.get("instructions"), counters.get("cycles")),
        request=fitted_request(
            hosts, nodes, {found.finding.cause for found in findings if not found.bystander}
        ),
        nodes=nodes,
        gpus=gpus,
        tiles=tiles,
        ranks=ranks,
        energy_seconds=energy_seconds,
        unread_seconds=round(max(task.holes.seconds for task in tasks), 3),
        unused_devices=_unused(tasks, (*gpus, *tiles)),
    )


def _device_percent(gpus: Iterable[GpuTotals], tasks: Sequence[NodeTotals]) -> float | None:
    """Each device counts for as long as it was read, as it does in the shares of the devices' time."""
    tiles = [tile.busy for task in tasks for tile in task.devices.tiles.values() if tile.used]
    read = [busy for busy in (*(gpu.busy for gpu in gpus), *tiles) if busy.seconds]
    if len({busy.seconds for busy in read}) <= 1:
        return mean(busy.value for busy in read)
    return ratio(total(busy.total for busy in read), sum(busy.seconds for busy in read))


def _by_place(item: tuple[tuple[str, str], GpuTotals]) -> tuple[str, list[str]]:
    (host, _), gpu = item
    return host, natural_order(gpu.label)


def _unused(tasks: Sequence[NodeTotals], used: Sequence[DeviceFigures]) -> list[DeviceFigures]:
    devices = {}
    for task in tasks:
        node = task.host_name
        for gpu in task.devices.gpus.values():
            devices[node, gpu.latest.id] = _gpu(node, gpu)
        for tile in task.devices.tiles.values():
            devices[node, tile.latest.id] = DeviceFigures(node, tile.latest.id, tile.label, None, None)
    for device in used:
        devices.pop((device.node, device.id), None)
    return list(devices.values())


def roof_activity(gpus: Sequence[DeviceFigures]) -> tuple[float | None, float | None]:
    """How active the pipes and DRAM were, in percent."""
    return mean(gpu.pipe_active_percent for gpu in gpus), mean(gpu.dram_active_percent for gpu in gpus)


def _real_seconds(tasks: Sequence[NodeTotals]) -> float:
    results = [task.result for task in tasks if task.result]
    if len(results) == len(tasks):
        return max(result.real_seconds for result in results)
    span = max(task.last_time for task in tasks) - min(task.first_time for task in tasks)
    # A reading of tiles covers the interval before it.
    held = (tile.states["exec"].seconds for task in tasks for tile in task.devices.tiles.values())
    return round(max([span, *held]), 3)


def _spread(values: Sequence[float | None]) -> Spread | None:
    return spread(values) if len(known(values)) > 1 else None


def _shares(seconds: dict[str, float]) -> list[TimeShare] | None:
    whole = sum(seconds.values())
    return [TimeShare(state, part / whole, part / 3600) for state, part in seconds.items()] if whole else None


def _user_and_system(
    tasks: Sequence[NodeTotals], nodes: Sequence[HostFigures]
) -> tuple[float | None, float | None]:
    results = [task.result for task in tasks if task.result]
    if len(results) == len(tasks):
        return sum(result.user_seconds for result in results), sum(result.sys_seconds for result in results)
    # The process table is taken seldom: it gives the proportion, and finer counters give the sum.
    user = sum(task.processes.user_seconds for task in tasks)
    part = ratio(user, user + sum(task.processes.sys_seconds for task in tasks))
    cpu = total(node.cpu_seconds for node in nodes if node.scope != NODE)
    return (None, None) if part is None else (scaled(cpu, part), scaled(cpu, 1 - part))


def _counters(results: Sequence[RunResult]) -> dict[str, float | None]:
    counted = [result.counters for result in results if result.counters]
    return {event: total(counts.get(event) for counts in counted) for event in counted[0]} if counted else {}


def _gpu(node: str, gpu: GpuTotals) -> DeviceFigures:
    latest = gpu.latest
    return DeviceFigures(
        node,
        latest.id,
        gpu.label,
        latest.name,
        gpu.busy.value,
        gpu.peak_memory_bytes,
        *gpu.meter,
        gpu.pcie.value,
        gpu.link.value,
        gpu.pipes.value,
        gpu.dram.value,
    )


def _tiles(tasks: Sequence[NodeTotals]) -> tuple[list[DeviceFigures], dict[str, float]]:
    held = [(task.host_name, tile) for task in tasks for tile in task.devices.tiles.values() if tile.used]
    tiles = [DeviceFigures(node, tile.latest.id, tile.label, None, tile.busy.value) for node, tile in held]
    seconds = {state: total(tile.states[state].total for _, tile in held) for state in TILE_STATES}
    return tiles, {state: value / 100 for state, value in seconds.items() if value is not None}
