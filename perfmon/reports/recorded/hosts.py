"""The figures of one host, from its totals and those of any tasks that sampled for themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfmon.reports.figures import known, mean, ratio, total
from perfmon.reports.recorded.devices import GpuTotals
from perfmon.reports.recorded.meters import Flow
from perfmon.reports.recorded.node import NodeTotals
from perfmon.units import parse_ranges

# What a figure of CPU time covers.
COMMAND, JOB, PROCESSES, NODE = "command", "job", "processes", "node"


@dataclass(frozen=True)
class Transfer:
    read_bytes: float | None
    written_bytes: float | None
    read_bytes_per_second: float | None
    written_bytes_per_second: float | None

    @staticmethod
    def of(flow: Flow) -> "Transfer":
        return Transfer(flow.read.total, flow.written.total, flow.read.mean_rate, flow.written.mean_rate)

    @staticmethod
    def sum(transfers: Sequence["Transfer"]) -> "Transfer":
        return Transfer(
            *(total(getattr(each, name) for each in transfers) for name in Transfer.__annotations__)
        )


@dataclass(frozen=True)
class EnergyPart:
    part: str
    joules: float
    mean_watts: float


@dataclass(frozen=True)
class HostFigures:
    name: str
    scope: str
    cores: float | None
    cpu_seconds: float | None
    busy_cores: float | None
    device_percent: float | None
    peak_memory_bytes: int | None
    memory_limit_bytes: int | None
    memory_limit_of: str | None  # job, cgroup or node
    storage: Transfer
    network: Transfer
    infiniband: Transfer
    energy: list[EnergyPart]


def own_gpus(tasks: Sequence[NodeTotals]) -> dict[str, GpuTotals]:
    gpus = sorted(
        (gpu for task in tasks for gpu in task.own_gpus()), key=lambda gpu: (gpu.used, gpu.busy.seconds)
    )
    return {gpu.latest.id: gpu for gpu in gpus}


def runs_through_srun(task: NodeTotals) -> bool:
    """srun's tasks are started by Slurm, and so are not the command's descendants."""
    return bool(task.result and (task.processes.ran_srun or task.result.command.startswith("srun ")))


def host_figures(tasks: Sequence[NodeTotals]) -> HostFigures:
    longest = max(tasks, key=lambda task: task.last_time - task.first_time)
    cpus = [_cpu(task) for task in tasks]
    cores = total(_cores(task) for task in tasks)
    if len(tasks) > 1 and cores and all(task.host for task in tasks):  # unbound tasks share their cores
        cores = min(
            cores,
            len({core for task in tasks if task.host for core in parse_ranges(task.host.allowed_cores)}),
        )
    cpu_seconds = total(used for _, used, _ in cpus)
    tiles = [tile.busy.value for task in tasks for tile in task.devices.tiles.values() if tile.used]
    gpus = list(own_gpus(tasks).values())
    peak = total(map(_peak_memory, tasks))
    limit, limit_of = _memory_limit(longest)
    return HostFigures(
        name=longest.host_name,
        scope=cpus[0][0],
        cores=cores,
        cpu_seconds=cpu_seconds,
        busy_cores=ratio(cpu_seconds, max(seconds for _, _, seconds in cpus)),
        device_percent=mean([*(gpu.busy.value for gpu in gpus), *tiles]),
        peak_memory_bytes=None if peak is None else int(peak),
        memory_limit_bytes=limit,
        memory_limit_of=limit_of,
        storage=Transfer.sum([_storage(task) for task in tasks]),
        network=Transfer.of(longest.network),
        infiniband=Transfer.of(longest.infiniband),
        energy=_energy(longest, gpus),
    )


def _cpu(task: NodeTotals) -> tuple[str, float | None, float]:
    """The best measure that there is: what it covers, its CPU seconds and the seconds that it spans."""
    jobs = [job.cpu for job in task.own_jobs() if job.cpu.seconds]
    if jobs and (not task.chosen or runs_through_srun(task)):
        return JOB, sum(cpu.risen for cpu in jobs), max(cpu.seconds for cpu in jobs)
    if result := task.result:
        # The kernel's total leaves out the descendants that nobody waited for.
        used = max(
            result.user_seconds + result.sys_seconds, result.all_cpu_seconds or 0, task.processes.cpu.risen
        )
        return COMMAND, used, result.real_seconds
    scope, cpu = (PROCESSES, task.processes.cpu) if task.processes.any_watched else (NODE, task.host_cpu)
    return scope, cpu.total, cpu.seconds


def _cores(task: NodeTotals) -> float | None:
    if task.result and task.result.job and task.result.cores:
        return task.result.cores
    allocated = len({core for job in task.own_jobs() for core in parse_ranges(job.latest.cores or "")})
    allocated += sum(job.latest.core_count or 0 for job in task.own_jobs() if not job.latest.cores)
    host = task.host
    allowed = min(known([len(parse_ranges(host.allowed_cores)), host.quota_cores])) if host else None
    return allocated or task.processes.cores or allowed or (task.result.cores if task.result else None)


def _peak_memory(task: NodeTotals) -> float | None:
    peaks = [task.peak_memory_bytes, task.result.largest_resident_bytes if task.result else None]
    if runs_through_srun(task):
        peaks += [job.peak_memory_bytes for job in task.own_jobs()]
    return max(known(peaks), default=None)


def _memory_limit(task: NodeTotals) -> tuple[int | None, str | None]:
    limits = [
        (sum(job.latest.memory_limit_bytes or 0 for job in task.own_jobs()), "job"),
        ((task.host and task.host.memory_limit_bytes) or 0, "cgroup"),
        ((task.host and task.host.memory_total_bytes) or 0, "node"),
    ]
    set_limits = [limit for limit in limits if limit[0]]
    return min(set_limits, key=lambda limit: limit[0]) if set_limits else (None, None)


def _storage(task: NodeTotals) -> Transfer:
    if result := task.result:
        sampled = task.processes.io
        read = max(known([result.read_bytes, sampled.read.total]), default=None)
        written = max(known([result.written_bytes, sampled.written.total]), default=None)
        return Transfer(read, written, ratio(read, result.real_seconds), ratio(written, result.real_seconds))
    return Transfer.of(task.processes.io if task.processes.any_watched else task.disk)


def _energy(task: NodeTotals, gpus: Sequence[GpuTotals]) -> list[EnergyPart]:
    meters = [("GPU" if gpu.energy.seconds else "GPU power reading", *gpu.meter) for gpu in gpus]
    if not gpus:
        meters = [("idle GPU", *gpu.meter) for gpu in task.devices.gpus.values() if not gpu.foreign]
    meters += [
        ("CPU package" if name.startswith("package") else "DRAM zone", growth.total, growth.mean_rate)
        for name, growth in task.counted_zones()
    ]
    return [EnergyPart(part, joules, watts) for part, joules, watts in meters if joules and watts]
