"""Devices that are failing: lost, hung, reporting errors, or behind a degraded link."""

from collections.abc import Iterator, Mapping
from dataclasses import replace as replace_fields
from typing import NamedTuple

from msgspec.structs import replace

from perfmon.causes import Cause
from perfmon.diagnosis.claims import Claim, Subject, Topic
from perfmon.diagnosis.stall import StallWatch
from perfmon.model.devices import Device
from perfmon.model.health import KEPT_LINK_READINGS, Health
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.samples.devices import DeviceStatus, Gpu
from perfmon.text import plural
from perfmon.units import duration

NEWS_SECONDS = 900.0  # an error leads the verdict this long; after that it is among the events
# A sound link has the odd error. A failing one has many, reading after reading.
LINK_ERROR_SECONDS = 60.0
LEAST_LINK_RISES = 2
LEAST_LINK_ERRORS = 10
FULL_SPEED_PERCENT = 80  # under a lighter load, a GPU may stay in a power state with a slower link

_SILENT = (DeviceStatus.LOST, DeviceStatus.HUNG)
# A rank that is slow for one of these would be just as slow on a sound device.
_LOADER_CAUSES = (Cause.TOO_FEW_WORKERS, Cause.TOO_FEW_CORES, Cause.SLOW_STORAGE, Cause.WORKERS_BLOCKED)


class Symptom(NamedTuple):
    headline: str  # it follows the device's label
    detail: str  # in the terms that the centre and the vendor use
    may_corrupt: bool = False


class Place(NamedTuple):
    node: str
    device: str


def device_faults(node: NodeState, watches: Mapping[str, StallWatch]) -> Iterator[Claim]:
    for watch in watches.values():
        device = watch.device
        if not device.health and device.reading.status not in _SILENT:
            continue
        if symptoms := list(_symptoms(device, node)):
            subject = Subject(Topic.FAULT, device.id)
            yield Claim(
                node.name, subject, _finding(node, device, symptoms), device.label, node.now, node.now
            )


def _symptoms(device: Device, node: NodeState) -> Iterator[Symptom]:
    """The gravest first."""
    reading, health = device.reading, device.health
    if reading.status in _SILENT:
        yield Symptom(f"is {reading.status}, and cannot be judged", reading.note or reading.status)
    if not health:
        return
    yield from _memory(health, node.now)
    yield from _events(health, node.now)
    if device.held:
        yield from _pcie_link(health)
    yield from _link_errors(health, node, "NVLink" if reading.vendor == "nvidia" else "GPU-to-GPU link")


def _memory(health: Health, now: float) -> Iterator[Symptom]:
    if rises := health.uncorrected.rises_since(now - NEWS_SECONDS):
        errors = plural(sum(rise.errors for rise in rises), "new uncorrected ECC error")
        yield Symptom("has uncorrected memory errors", errors, may_corrupt=True)
    if health.latest.remapping_failed:
        yield Symptom(
            "has bad memory that it cannot replace", "row remapping has failed, so it needs service"
        )
    elif health.latest.remapping_pending:
        yield Symptom("has bad memory still in use", "row remapping is pending, so it needs a reset")


def _events(health: Health, now: float) -> Iterator[Symptom]:
    for event in health.latest.events:
        if now - health.time + event.seconds_ago > NEWS_SECONDS:
            continue
        what = f"{event.name} ({event.meaning})" if event.meaning else event.name
        yield Symptom(f"has reported {what}", what if event.count == 1 else f"{what}, {event.count} times")


def _pcie_link(health: Health) -> Iterator[Symptom]:
    if not health.under_load:
        return
    link = health.under_load[-1].reading
    if _is_below(link.pcie_width, link.max_pcie_width):
        lanes = f"x{link.pcie_width} of x{link.max_pcie_width}"
        yield Symptom(f"has a narrow PCIe link, {lanes}", f"PCIe link at {lanes} under load")
    # A link takes a moment to speed up when work begins, so one reading is not enough.
    slow = [
        busy_percent >= FULL_SPEED_PERCENT and _is_below(each.pcie_generation, each.max_pcie_generation)
        for each, busy_percent in health.under_load
    ]
    if sum(slow) == KEPT_LINK_READINGS:
        generation = f"generation {link.pcie_generation} of {link.max_pcie_generation}"
        yield Symptom(f"has a slow PCIe link, {generation}", f"PCIe link at {generation} under load")


def _is_below(current: int | None, most: int | None) -> bool:
    return current is not None and most is not None and 0 < current < most


def _link_errors(health: Health, node: NodeState, link: str) -> Iterator[Symptom]:
    seconds = max(LINK_ERROR_SECONDS, (LEAST_LINK_RISES + 1) * node.interval)
    rises = health.link_errors.rises_since(node.now - seconds)
    errors = sum(rise.errors for rise in rises)
    if len(rises) >= LEAST_LINK_RISES and errors >= LEAST_LINK_ERRORS:
        yield Symptom(f"has rising {link} errors", f"{errors} {link} errors within {duration(seconds)}")


def _finding(node: NodeState, device: Device, symptoms: list[Symptom]) -> Finding:
    details = tuple(symptom.detail for symptom in symptoms)
    advice = "Use another node"
    if any(symptom.may_corrupt for symptom in symptoms):
        advice = "Restart from an earlier checkpoint on another node"
    status = [device.reading.status] if device.reading.status in _SILENT else []
    message = f"{node.name}, {_identify(device)}: {'; '.join(dict.fromkeys([*status, *details]))}"
    return Finding(
        cause=Cause.DEVICE_FAULT,
        devices=(device.id,),
        pids=device.holders,
        summary=f"{device.label} {symptoms[0].headline}",
        evidence=details,
        advice=f'{advice}, and tell the centre: "{message}"',
    )


def _identify(device: Device) -> str:
    """Inside a job GPUs are numbered afresh, so the centre needs more than the label."""
    reading = device.reading
    if not isinstance(reading, Gpu):
        return device.label
    return f"{device.label} ({reading.pci_address or reading.id})"


def explain_stragglers(claims: list[Claim]) -> list[Claim]:
    """Where a failing device is also the slow rank's, both findings say so. The straggler keeps the loss."""
    faults = _by_device(claims, Cause.DEVICE_FAULT)
    if not faults:
        return claims
    suspects = faults.keys() - _by_device(claims, *_LOADER_CAUSES).keys()
    stragglers = _by_device(claims, Cause.STRAGGLER)
    explained = {place: slow for place, slow in stragglers.items() if suspects.issuperset(_places(slow))}

    def reworded(claim: Claim) -> Claim:
        place = next((place for place in _places(claim) if place in explained), None)
        if place and claim is faults[place]:
            return replace_fields(claim, finding=_as_cause(claim.finding, explained[place].finding))
        if place and claim is explained[place]:
            return replace_fields(claim, finding=_as_effect(claim.finding, faults[place].finding))
        return claim

    return [reworded(claim) for claim in claims]


def _places(claim: Claim) -> list[Place]:
    return [Place(claim.node, device) for device in claim.finding.devices]


def _by_device(claims: list[Claim], *causes: Cause) -> dict[Place, Claim]:
    return {place: claim for claim in claims if claim.finding.cause in causes for place in _places(claim)}


def _as_cause(fault: Finding, straggler: Finding) -> Finding:
    others = plural(len(straggler.waiting_devices), "other")
    return replace(
        fault,
        summary=f"{fault.summary}, which is why it holds up {others}",
        evidence=(*fault.evidence, *straggler.evidence),
        lost_percent=straggler.lost_percent,
        waiting_devices=straggler.waiting_devices,
    )


def _as_effect(straggler: Finding, fault: Finding) -> Finding:
    held_up = straggler.summary.partition(": ")[0]  # without a cause on the host, which the fault imitated
    return replace(straggler, summary=f"{held_up}: {fault.summary}", advice=fault.advice)
