"""Devices that are failing."""

from collections.abc import Iterator, Mapping

from perfmon.causes import Cause
from perfmon.diagnosis.claims import Claim, Subject, Topic
from perfmon.diagnosis.stall import StallWatch
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.samples.devices import DeviceStatus

_SILENT = (DeviceStatus.LOST, DeviceStatus.HUNG)


def device_faults(node: NodeState, watches: Mapping[str, StallWatch]) -> Iterator[Claim]:
    for watch in watches.values():
        device = watch.device
        reading = device.reading
        if reading.status not in _SILENT:
            continue
        finding = Finding(
            cause=Cause.DEVICE_FAULT,
            devices=(device.id,),
            pids=device.holders,
            summary=f"{device.label} is {reading.status}, and cannot be judged",
            evidence=(reading.note,) if reading.note else (),
            advice=f"Use another node, and tell the centre: {node.name}, {device.label}, {reading.status}",
        )
        yield Claim(node.name, Subject(Topic.FAULT, device.id), finding, device.label, node.now, node.now)
