"""A finding speaks of the last few seconds, to someone at the screen. A report speaks of a whole run."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from perfmon.causes import Cause
from perfmon.model.devices import name_labels
from perfmon.reports.figures import known, mean, ratio, small_share
from perfmon.reports.recorded.findings import RunFinding
from perfmon.reports.recorded.summary import DeviceFigures, Summary
from perfmon.units import duration, share

NOTABLE_DIFFERENCE = 0.05  # a stall's own figure is worth a mention if it is this far from the run's
WIDE_SPREAD = 0.15  # devices whose idle shares differ by more are not given one mean


def for_whole_run(summary: Summary, found: RunFinding) -> RunFinding:
    finding = found.finding
    if finding.reason is None:
        return found
    if finding.cause == Cause.HANG:
        text = finding.summary if found.stands else f"The job was hung for a time: {finding.reason}"
        return replace(found, finding=msgspec.structs.replace(finding, summary=text))
    devices = _named_devices(summary, found)
    lost = _lost_share(summary, found, devices)
    if lost is None or (finding.devices and not devices):
        return found
    idle = [1 - percent / 100 for percent in known(device.busy_percent for device in devices)]
    whole = sum(idle) / len(idle) if idle else lost
    if devices:
        verb = "is" if len(devices) == 1 else "are"
        what = f"{name_labels([device.label for device in devices])} {verb} idle {_shares(idle)} of the time"
    else:
        what = f"Process {finding.pids[0]} waits for data {small_share(lost)} of the time"
    # A cause must not take the blame for start-up and rest. Waiting for the host blames nothing.
    if lost < whole / 2 and finding.cause != Cause.HOST_STALL:
        what += f", {small_share(lost)} for this reason"
    evidence = finding.evidence
    recent = (finding.lost_percent or 0) / 100
    if all(abs(recent - each) >= NOTABLE_DIFFERENCE for each in (whole, *idle)):
        measure = "idle" if devices else "waiting"
        evidence = (
            f"{measure} {share(recent)} in a stall of {duration(finding.duration_seconds)}",
            *evidence,
        )
    restated = msgspec.structs.replace(finding, summary=f"{what}: {finding.reason}", evidence=evidence)
    return replace(found, finding=restated)


def _named_devices(summary: Summary, found: RunFinding) -> list[DeviceFigures]:
    """A cause's advice is for one trainer's devices. With no cause, the idlest must not go unnamed."""
    ids = found.devices if found.finding.cause == Cause.HOST_STALL else found.finding.devices
    return [
        device
        for device in (*summary.gpus, *summary.tiles)
        if device.node == found.host and device.id in ids and device.busy_percent is not None
    ]


def _shares(idle: Sequence[float]) -> str:
    if max(idle) - min(idle) > WIDE_SPREAD:
        return f"{small_share(min(idle))} to {small_share(max(idle))}"
    return small_share(sum(idle) / len(idle))


def _lost_share(summary: Summary, found: RunFinding, devices: Sequence[DeviceFigures]) -> float | None:
    """What the cause took from each of the devices or, with none, from each process."""
    named = [found.lost[device.id] for device in devices if device.id in found.lost]
    part = ratio(mean(named or found.lost.values()), summary.real_seconds - summary.unread_seconds)
    return None if part is None else min(1.0, part)
