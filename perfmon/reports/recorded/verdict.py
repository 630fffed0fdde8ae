"""What limited a recorded run, and what to try first."""

import signal
from collections.abc import Sequence

from perfmon.causes import Cause
from perfmon.reports.document import Verdict
from perfmon.reports.figures import digits, ratio, seconds, small_share
from perfmon.reports.recorded.findings import RunFinding
from perfmon.reports.recorded.summary import Summary
from perfmon.reports.waiting import HIGH_MPI_SHARE, REBALANCE
from perfmon.text import clip, plural
from perfmon.units import duration, format_ranges, percent, rate, share

NOTABLE_LOSS = 0.03  # a finding that cost less of the run is listed, but does not lead
FULL = 0.85
SHORTEST_SECONDS = 0.05
NEAR_MEMORY_LIMIT = 0.95


def cost(summary: Summary, findings: Sequence[RunFinding], cause: str) -> float | None:
    """The share of the devices' time that a cause took or, with no device, of the affected processes'."""
    same = [found for found in findings if found.finding.cause == cause]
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
    others = [f"seen on {devices} devices in all"] if devices > len(found.finding.devices) else []
    part = cost(summary, findings, cause)
    if not part:
        return [*others, f"seen for {duration(found.seconds)}"]
    whole = "all device time" if devices else "the run's time"
    return [*others, f"{small_share(part)} of {whole} lost"]


def judge(summary: Summary, findings: Sequence[RunFinding]) -> Verdict:
    for found in findings:
        finding = found.finding
        # By its worst device, so that one starved GPU among many is not averaged away.
        if not found.lost or max(found.lost.values()) >= NOTABLE_LOSS * summary.real_seconds:
            overall = _extent(summary, findings, found)
            return Verdict(
                headline(summary, found), [*finding.evidence, *overall], finding.advice, finding.cause
            )
    if (
        summary.exit_status == -signal.SIGKILL
        and (ratio(summary.peak_memory_bytes, summary.memory_limit_bytes) or 0) > NEAR_MEMORY_LIMIT
    ):
        return Verdict(
            "Killed at the memory limit, it seems", (), "Try more memory, or fewer loader workers."
        )
    return _by_devices(summary) if summary.device_percent is not None else _by_host(summary)


def _by_devices(summary: Summary) -> Verdict:
    busy = summary.device_percent or 0
    devices = plural(len(summary.gpus), "GPU") if summary.gpus else plural(len(summary.tiles), "tile")
    if busy < 100 * FULL:
        return Verdict(
            f"{devices} worked {percent(busy)} of the time, and no lasting stall explains the rest",
            ["start-up, pauses and a device at rest are not stalls"],
            "Try a longer run, so that start-up counts for less." if summary.real_seconds < 60 else None,
        )
    advice = {
        "memory": "The memory roof is nearer: try lower precision, fused kernels or a larger batch.",
        "compute": "The compute roof is nearer: try lower precision, or more devices.",
        None: "Try a kernel profiler next." if summary.gpus else "Try SambaTune's section report next.",
    }[summary.nearer_gpu_roof]
    return Verdict(f"The devices set the pace: {devices} busy {percent(busy)} of the time", (), advice)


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
    if busy >= FULL * cores:
        if summary.ranks and not in_mpi:
            return Verdict(
                f"The cores were full: {used}",
                (),
                "Ranks that wait in MPI look busy too: `perfmon run --mpi` tells them apart.",
            )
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
    if busy > 1:
        return Verdict(
            f"The run left cores idle: {used}", (), "Try fewer cores, or look for its serial part."
        )
    storage = (summary.storage.read_bytes_per_second or 0) + (summary.storage.written_bytes_per_second or 0)
    advice = "Try to find what it waits for: storage, a server, a timer, or a core that others use."
    return Verdict(
        f"The run was not computing for much of its time: {used}", [f"storage {rate(storage)}"], advice
    )
