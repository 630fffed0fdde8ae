"""A word for each device."""

from collections.abc import Sequence

from perfmon.causes import Cause
from perfmon.diagnosis.node import NodeDiagnosis
from perfmon.diagnosis.stall import CALM_SHARE, StallWatch
from perfmon.model.devices import WORK_PERCENT, Device
from perfmon.model.snapshot import DeviceState, Finding

# Of the devices that a finding names. Any other cause leaves them stalled.
_BY_CAUSE = {
    Cause.THROTTLED: DeviceState.THROTTLED,
    Cause.UNUSED_DEVICE: DeviceState.UNUSED,
    Cause.LITTLE_DEVICE_WORK: DeviceState.UNDERFED,
}


def device_states(
    diagnosis: NodeDiagnosis, findings: Sequence[Finding], waiting: frozenset[str]
) -> dict[str, DeviceState]:
    """`waiting` are the devices that some finding, on any node, says are held up."""
    devices = diagnosis.node.devices.by_id
    states = {device.id: _unjudged(device) for device in devices.values()}
    for holder, group in diagnosis.groups.items():
        for watch in group.watches:
            states[watch.device.id] = _held(watch, diagnosis.trainers[holder].state)
    if diagnosis.suspicion:
        for device_id in diagnosis.suspicion.devices.intersection(states):
            states[device_id] = DeviceState.WAITING if devices[device_id].spins else DeviceState.IDLE
    states |= dict.fromkeys(waiting.intersection(states), DeviceState.WAITING)  # `&` would walk `waiting`
    for finding in reversed(findings):
        if finding.cause == Cause.DEVICE_FAULT:  # a device with errors may well be working
            continue
        state = _BY_CAUSE.get(finding.cause, DeviceState.STALLED)
        states |= {device_id: state for device_id in finding.devices if device_id in states}
    return states


def _unjudged(device: Device) -> DeviceState:
    if device.reading.vacant and not device.trouble:
        return DeviceState.FREE
    if not device.measured:
        return DeviceState.UNKNOWN
    if device.held:
        return DeviceState.OTHER
    return DeviceState.WORKING if device.percent else DeviceState.FREE


def _held(watch: StallWatch, state_if_idle: DeviceState) -> DeviceState:
    device = watch.device
    if watch.warm:
        is_idle = watch.since is not None or watch.mild_since is not None
        return state_if_idle if is_idle else DeviceState.WORKING
    idle = device.activity.idle_share(device.held_since, device.activity.end)
    if idle is not None and idle < CALM_SHARE:
        return DeviceState.WORKING
    if state_if_idle == DeviceState.WORKING:  # its holder works on another device
        return DeviceState.STARTING if (device.percent or 0) > WORK_PERCENT else DeviceState.IDLE
    return state_if_idle
