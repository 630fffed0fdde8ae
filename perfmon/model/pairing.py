"""Guesses which process uses which device, when the driver names none that is here."""

from collections.abc import Sequence

from perfmon.model.devices import Device
from perfmon.samples.processes import Process


def pair(devices: Sequence[Device], candidates: Sequence[Process]) -> dict[str, int]:
    """A PID for each device's id, or nothing where there is more than one way to do it."""
    by_holder: dict[int, list[Device]] = {}
    for place, device in enumerate(devices):
        by_holder.setdefault(device.holders[0] if device.holders else place, []).append(device)
    are_listed = all(device.holders for device in devices)
    if len(candidates) == 1 and (len(by_holder) == 1 or not are_listed):
        return {device.id: candidates[0].pid for device in devices}
    if len(candidates) != len(by_holder):
        return {}
    ranks = {process.rank for process in candidates}
    if None not in ranks and len(ranks) == len(candidates):  # ranks take the devices in order
        groups = list(by_holder.values())
        ordered = sorted(candidates, key=lambda process: process.rank or 0)
    elif are_listed:  # the host numbers processes in the same order as their container does
        groups = [by_holder[pid] for pid in sorted(by_holder)]
        ordered = sorted(candidates, key=lambda process: (process.started, process.pid))
    else:
        return {}
    return {
        device.id: process.pid for group, process in zip(groups, ordered, strict=True) for device in group
    }
