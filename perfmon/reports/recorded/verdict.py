"""What limited a recorded run, and what to try first."""

import signal
from collections.abc import Sequence
from dataclasses import replace

from perfmon.causes import Cause, Severity
from perfmon.reports.document import Verdict
from perfmon.reports.figures import digits, ratio, seconds, small_share
from perfmon.reports.recorded.findings import RunFinding
from perfmon.reports.recorded.summary import Summary
from perfmon.reports.waiting import HIGH_MPI_SHARE, REBALANCE
from perfmon.text import clip, plural
from perfmon.units import duration, format_ranges, percent, rate, share

NOTABLE_LOSS = 0.03  # a finding that cost less of the run is listed, but does not lead
FULL = 0.85  # of the time or the cores: from here on, they set the pace
SHORTEST_SECONDS = 0.05
START_UP_MATTERS_SECONDS = 60
NEAR_MEMORY_LIMIT = 0.95


def cost(summary: Summary, findings: Sequence[RunFinding], cause: str) -> float | None:
    """The share of the devices' time that a cause took or, with no device, of the affected processes'."""
    same = [found for found in findings if found.finding.cause == cause and not found.bystander]
    if not any(found.lost for found in same):
        return None
    lost = sum(found.lost_seconds for found in same)
    if any(found.devices for found in same):
        on_gpus = [part.share for part in summary.gpu_time or () if part.state == cause]
        hours = sum(part.device_hours for part in (*(summary.gpu_time or ()), *(summary.tile_time or ())))
        part = on_gpus[0] if on_gpus and not summary.tile_time else ratio(lost, hours * 3600)
    elif cause == Cause.STRAGGLER and summary.waited_seconds:
        part = ratio(summary.waited_seconds, sum(rank.wall_seconds for rank in summary.ranks))
    else:
        part = ratio(lost, summary.real_seconds * sum(len(found.lost) for found in same))
    return None if part is None else min(1.0, part)


def headline(summary: Summary, found: RunFinding) -> str:
    text = found.finding.summary
    return f"{found.node}: {text}" if len(summary.nodes) > 1 and found.node not in text else text


def _extent(summary: Summary, findings: Sequence[RunFinding], found: RunFinding) -> list[str]:
    cause = found.finding.cause
    devices = sum(len(each.devices) for each in findings if each.finding.cause == cause)
    named = found.devices if cause == Cause.HOST_STALL else found.finding.devices
    others = [f"seen on {devices} devices in all"] if devices > len(named) else []
    part = cost(summary, findings, cause)
    if not part:
        return [*others, f"seen for {duration(found.seconds)}"]
    whole = "all device time" if devices else "the run's time"
    lost = f"{small_share(part)} of {whole} lost to this"
    all_devices = len(summary.gpus) + len(summary.tiles)
    if found.lost.keys() == found.devices.keys() and 0 < devices < all_devices:
        lost += f", on {devices} of {all_devices} devices"
    return [*others, lost]


def _may_lead(summary: Summary, found: RunFinding) -> bool:
    unused = {device.id for device in summary.unused_devices if device.node == found.host}
    if found.bystander or (found.devices and unused.issuperset(found.devices)):
        return False
    # However long the run worked first, a job that hung is not one whose devices set the pace.
    if _is_grave(found) or found.finding.cause == Cause.HANG or not found.lost:
        return True
    # By its worst device, so that one starved GPU among many is not averaged away.
    return max(found.lost.values()) >= NOTABLE_LOSS * (summary.real_seconds - summary.unread_seconds)


def _is_grave(found: RunFinding) -> bool:
    """A fault, or a hang that the run never came out of: neither is weighed by its seconds."""
    severity = Cause(found.finding.cause).severity
    return severity == Severity.FAULT or (severity == Severity.HANG and found.stands)


def _precedence(found: RunFinding) -> tuple[bool, bool]:
    """No warning hides a hang or a stall. Within each kind, what is grave comes before the costliest."""
    return found.finding.is_warning, not _is_grave(found)


def judge(
    summary: Summary,
    findings: Sequence[RunFinding],
    outages: Sequence[str] = (),
    doubt: Verdict | None = None,
) -> Verdict:
    """`outages` say which devices were lost or hung, and `doubt` why the job may have been at the end."""
    leaders = [found for found in findings if _may_lead(summary, found)]
    if leaders:
        found = min(leaders, key=_precedence)
        finding = found.finding
        faults = [each for each in leaders if each.finding.cause == Cause.DEVICE_FAULT]
        also = [f"also, {headline(summary, faults[0])}"] if faults and found not in faults else []
        evidence = [*also, *finding.evidence, *_extent(summary, findings, found)]
        return Verdict(
            headline(summary, found), evidence, finding.advice, finding.cause, where=finding.where_summary
        )
    if outages:
        advice = "Look for the driver's errors in dmesg, and report the node to its staff."
        return Verdict(outages[0], (), advice, Cause.DEVICE_FAULT)
    if doubt:
        return doubt
    memory_share = ratio(summary.peak_memory_bytes, summary.memory_limit_bytes) or 0
    if summary.exit_status == -signal.SIGKILL and memory_share > NEAR_MEMORY_LIMIT:
        advice = "Try more memory, or fewer loader workers."
        return Verdict("Killed at the memory limit, it seems", (), advice, doubtful=True)
    verdict = _by_devices(summary) if summary.device_percent is not None else _by_host(summary)
    return replace(verdict, doubtful=True) if summary.exit_status else verdict


def _by_devices(summary: Summary) -> Verdict:
    busy = summary.device_percent or 0
    working = summary.working_share or 0
    counts = {"GPU": len(summary.gpus), "tile": len(summary.tiles)}
    devices = " and ".join(plural(count, kind) for kind, count in counts.items() if count)
    time = "the time that has readings" if summary.unread_seconds else "the time"
    if working < FULL:
        is_short = summary.real_seconds < START_UP_MATTERS_SECONDS
        return Verdict(
            f"{devices} worked {share(working)} of {time}, and no lasting stall explains the rest",
            ["start-up, pauses and a device at rest are not stalls"],
            "Try a longer run, so that start-up counts for less." if is_short else None,
            doubtful=True,
        )
    measured = [device for device in (*summary.gpus, *summary.tiles) if device.busy_percent is not None]
    lowest = min(measured, key=lambda device: device.busy_percent or 0)
    evidence = []
    if (lowest.busy_percent or 0) < 100 * FULL:
        where = f" on {lowest.node}" if len(summary.nodes) > 1 else ""
        evidence.append(f"but {lowest.label}{where} was busy only {percent(lowest.busy_percent)}")
    advice = {
        "memory": "The memory roof is nearer: try lower precision, fused kernels or a larger batch.",
        "compute": "The compute roof is nearer: try lower precision, or more devices.",
        None: "Try a kernel profiler next." if summary.gpus else "Try SambaTune's section report next.",
    }[summary.nearer_gpu_roof]
    return Verdict(f"The devices set the pace: {devices} busy {percent(busy)} of {time}", evidence, advice)


def _by_host(summary: Summary) -> Verdict:
    busy, cores, in_mpi = summary.busy_cores, summary.cores, summary.balance["rank_mpi_share"]
    if summary.real_seconds < SHORTEST_SECONDS:
        return Verdict(f"Too short to tell what limited it: {seconds(summary.real_seconds)}")
    if busy is None or not cores:
        return Verdict("Cannot tell what limited the run: no device or core was measured at work")
    used = f"{digits(round(busy, 2))} of {plural(cores, 'core')} busy"
    if summary.gpus:
        return Verdict("Cannot tell what limited the run: the GPUs' activity could not be read", [used])
    if in_mpi and summary.slow_ranks:
        spread = f"from {share(in_mpi.minimum)} to {share(in_mpi.maximum)} of the time in MPI"
        slow = clip(format_ranges(summary.slow_ranks), 30)
        return Verdict(f"The other ranks waited for rank {slow}", [spread], REBALANCE, Cause.STRAGGLER)
    if in_mpi and in_mpi.mean > HIGH_MPI_SHARE:
        advice = "Try IPM, to see which calls and message sizes take the time."
        return Verdict(f"The ranks spent {share(in_mpi.mean)} of their time in MPI", [used], advice)
    if busy >= FULL * cores and summary.ranks and not in_mpi:
        advice = "Ranks that wait in MPI look busy too: `perfmon run --mpi` tells them apart."
        return Verdict(f"The cores were full: {used}", (), advice)
    return _by_cores(summary, busy, cores, used)


def _by_cores(summary: Summary, busy: float, cores: float, used: str) -> Verdict:
    if busy >= FULL * cores:
        return Verdict(
            f"The cores set the pace: {used}",
            (),
            "Try more cores, and `perfmon compare` to see how it scales.",
        )
    if FULL <= busy <= 2 - FULL:
        return Verdict(
            f"One core's worth of work set the pace: {used}",
            (),
            "Try more threads or processes, or ask for one core.",
        )
    if busy > max(1, cores - 1):
        return Verdict(f"No stall was seen, and no whole core stood idle: {used}")
    if busy > 1:
        return Verdict(
            f"The run left cores idle: {used}", (), "Try fewer cores, or look for its serial part."
        )
    storage = (summary.storage.read_bytes_per_second or 0) + (summary.storage.written_bytes_per_second or 0)
    advice = "Try to find what it waits for: storage, a server, a timer, or a core that others use."
    return Verdict(
        f"The run was not computing for much of its time: {used}", [f"storage {rate(storage)}"], advice
    )
