"""The headline for a node, and for a job on many nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import msgspec

from perfmon.causes import Cause
from perfmon.diagnosis.claims import severity
from perfmon.diagnosis.node import NodeDiagnosis, Suspicion
from perfmon.model.devices import Device, name_devices
from perfmon.model.node import NodeState
from perfmon.model.snapshot import DeviceState, Finding, HostView, NodeView, Verdict, VerdictState
from perfmon.samples import NO_ANSWER_YET, Status
from perfmon.text import plural
from perfmon.units import duration, share

BUSY_SECONDS = 5.0
HEALTHY_SHARE = 0.7  # a device that is less busy is never called healthy, even while no cause shows
NAMED_NODES = 4
_NOT_AT_WORK = (DeviceState.FREE, DeviceState.RESTING, DeviceState.STARTING, DeviceState.IDLE)


class _Headline(NamedTuple):
    state: VerdictState
    words: str


# Where no device works: the first state that some device is in.
_WITHOUT_WORK = {
    DeviceState.COMPILING: _Headline(VerdictState.STARTING, "held while the job compiles"),
    DeviceState.STARTING: _Headline(VerdictState.STARTING, "held, and it is too early to judge"),
    DeviceState.IDLE: _Headline(VerdictState.UNKNOWN, "held and given no work, and nothing shows why"),
    DeviceState.RESTING: _Headline(VerdictState.RESTING, "held, but given no work"),
}


class BusyDevice(NamedTuple):
    label: str
    percent: float


def verdict_of(finding: Finding) -> Verdict:
    state = VerdictState.WARNING if finding.is_warning else VerdictState.STALL
    return Verdict(state=state, summary=finding.summary, evidence=finding.evidence)


def _of_findings(findings: Sequence[Finding]) -> Verdict:
    """That of the worst. A failing device is named beside a hang or a stall, which it may have caused."""
    found = verdict_of(findings[0])
    fault = next((finding for finding in findings if finding.cause == Cause.DEVICE_FAULT), None)
    if fault is None or fault is findings[0]:
        return found
    return msgspec.structs.replace(found, evidence=(f"also, {fault.summary}", *found.evidence))


def job_verdict(nodes: Sequence[NodeView]) -> tuple[Verdict, list[Finding]]:
    """The headline for many nodes, and all their findings, worst first."""
    findings = [_with_node(finding, node.name) for node in nodes for finding in node.findings]
    findings.sort(key=severity)
    if findings:
        return _of_findings(findings), findings
    live = [node for node in nodes if not node.stale]
    for node in live:
        if _is_in_doubt(node):
            summary = f"{node.name}: {node.verdict.summary}"
            return msgspec.structs.replace(node.verdict, summary=summary), []
    return _job_without_findings(nodes, live), []


def _with_node(finding: Finding, name: str) -> Finding:
    if f" on {name}" in finding.summary:
        return finding
    return msgspec.structs.replace(finding, summary=f"{name}: {finding.summary}")


def _is_in_doubt(node: NodeView) -> bool:
    """Its devices read busy, and yet it is not called healthy. Then the job may not be either."""
    state = node.verdict.state
    if state == VerdictState.WARNING:
        return True
    return state in (VerdictState.UNKNOWN, VerdictState.STARTING) and bool(working_devices(node))


def _job_without_findings(nodes: Sequence[NodeView], live: Sequence[NodeView]) -> Verdict:
    states = Counter(node.verdict.state for node in live)
    evidence = [f"{count} {state}" for state, count in states.items() if len(states) > 1]
    if silent := [node.name for node in nodes if node.stale]:
        more = " and others" if len(silent) > NAMED_NODES else ""
        evidence.append(f"no readings from {', '.join(silent[:NAMED_NODES])}{more}")
    percents = [working_percents(node) for node in live]
    busy = [percent for of_node in percents for percent in of_node]
    if not busy:
        state = states.most_common(1)[0][0] if states else VerdictState.UNKNOWN
        summary = f"{plural(len(nodes), 'node')}, and no accelerator at work"
        return Verdict(state=state, summary=summary, evidence=tuple(evidence))
    mean, least = fmean(busy), min(busy)
    lowest = min(
        BusyDevice(f"{device.label} on {node.name}", least)
        for node, of_node in zip(live, percents, strict=True)
        if least in of_node
        for device in working_devices(node)
        if device.percent == least
    )
    return Verdict(
        state=VerdictState.HEALTHY,
        summary=f"{plural(len(busy), 'device')} on {plural(len(live), 'node')}, busy {mean:.0f}% of the time",
        evidence=(f"the lowest is {lowest.label} at {lowest.percent:.0f}%", *evidence),
    )


def working_percents(node: NodeView) -> list[float]:
    """Those of `working_devices`, and far quicker."""
    percents = [
        device.busy_percent for device in node.devices if device.ours and device.state not in _NOT_AT_WORK
    ]
    return [percent for percent in percents if percent is not None]


def working_devices(node: NodeView) -> list[BusyDevice]:
    """Each of our devices that is held, and is not at rest."""
    return [
        BusyDevice(device.label, device.busy_percent)
        for device in node.devices
        if device.ours and device.state not in _NOT_AT_WORK and device.busy_percent is not None
    ]


def verdict(
    diagnosis: NodeDiagnosis,
    findings: Sequence[Finding],
    states: Mapping[str, DeviceState],
    host: HostView,
    now: float,
) -> Verdict:
    node = diagnosis.node
    if node.is_stale(now):
        silence = f"No readings for {duration(now - node.now)}" if node.now else "No readings yet"
        evidence = (node.link_trouble,) if node.link_trouble else ()
        return Verdict(state=VerdictState.UNKNOWN, summary=silence, evidence=evidence)
    if findings:
        return _of_findings(findings)
    if diagnosis.suspicion:
        return suspected(diagnosis.suspicion)
    by_state: dict[DeviceState, list[Device]] = {}
    for device in (*node.devices.gpus, *node.devices.tiles):
        by_state.setdefault(states[device.id], []).append(device)
    found = _by_devices(diagnosis, by_state) if by_state else _host_only(diagnosis)
    if host.busy_cores is None or not host.allowed_cores:
        return found
    cores = f"{host.busy_cores:.1f} of {plural(host.allowed_cores, 'allowed core')} busy"
    if found.state == VerdictState.HOST:
        return msgspec.structs.replace(found, evidence=(cores, *found.evidence))
    return msgspec.structs.replace(found, evidence=(*found.evidence, cores))


def suspected(suspicion: Suspicion) -> Verdict:
    if suspicion.can_be_told:
        summary = f"The job may be hung: {suspicion.why}"
        return Verdict(state=VerdictState.WARNING, summary=summary, evidence=suspicion.evidence)
    summary = "Cannot tell a very light model from a hung job: the device reads busy and draws little power"
    return Verdict(state=VerdictState.UNKNOWN, summary=summary, evidence=suspicion.evidence[1:])


def _by_devices(diagnosis: NodeDiagnosis, by_state: Mapping[DeviceState, list[Device]]) -> Verdict:
    if waiting := by_state.get(DeviceState.WAITING):
        return Verdict(state=VerdictState.STALL, summary=f"{name_devices(waiting)}: held up by another node")
    if unseen := diagnosis.awaiting_first_look():
        summary = f"{name_devices(unseen)}: taking a first look at the idle time"
        return Verdict(state=VerdictState.STARTING, summary=summary)
    working = [device for device in by_state.get(DeviceState.WORKING, ()) if device.id in diagnosis.watches]
    held = [device for device in working if device.held]
    without_work = [device for state in _WITHOUT_WORK for device in by_state.get(state, ())]
    if held and not any(_is_a_ranks(diagnosis, device) for device in without_work):
        return _at_work(held, without_work)
    for state, headline in _WITHOUT_WORK.items():
        if state in by_state:
            return _without_work(by_state[state], headline)
    if unknown := by_state.get(DeviceState.UNKNOWN):
        why = unknown[0].trouble or unknown[0].reading.note
        summary = f"{name_devices(unknown)}: activity cannot be read"
        return Verdict(state=VerdictState.UNKNOWN, summary=summary, evidence=(why,) if why else ())
    whose = "No process of this job" if DeviceState.OTHER in by_state else "No process"
    traces = (_how_busy(working),) if working else ()
    evidence = (*_failed_sources(diagnosis.node), *traces)
    return Verdict(state=VerdictState.IDLE, summary=f"{whose} holds an accelerator", evidence=evidence)


def _failed_sources(node: NodeState) -> tuple[str, ...]:
    """Why there may be accelerators that perfmon does not see."""
    sources = (node.collectors[name] for name in node.sources.accelerators if name in node.collectors)
    return tuple(f"{source.name}: {source.message}" for source in sources if source.status == Status.FAILED)


def _is_a_ranks(diagnosis: NodeDiagnosis, device: Device) -> bool:
    """While one rank has no work, the others can only be waiting for it."""
    trainer = diagnosis.node.trainer_of(device)
    if not trainer or not trainer.family.trainer.distributed:
        return False
    own = [watch for watch in diagnosis.watches.values() if trainer.pid in watch.device.users]
    return not any(watch.warm and watch.since is None for watch in own)


def _without_work(devices: list[Device], headline: _Headline) -> Verdict:
    words = headline.words
    if headline.state == VerdictState.RESTING and fmean(map(_busy_share, devices)) >= 0.01:
        words = f"busy {share(fmean(map(_busy_share, devices)))} of the time, and else waiting for input"
    return Verdict(state=headline.state, summary=f"{name_devices(devices)}: {words}")


def _busy_share(device: Device) -> float:
    """Lately, and not before its holder's first work."""
    activity = device.activity
    start = max(activity.end - BUSY_SECONDS, activity.first_work_after(device.held_since) or 0.0)
    return 1 - (activity.idle_share(start, activity.end) or 0.0)


def has_just_slowed(diagnosis: NodeDiagnosis) -> bool:
    """Whether its latest reading leaves one of our devices too little busy to be called healthy."""
    for watch in diagnosis.watches.values():
        device = watch.device
        is_low_now = device.held and device.percent is not None and device.percent < 100 * HEALTHY_SHARE
        if is_low_now and _busy_share(device) < HEALTHY_SHARE:
            return True
    return False


def _how_busy(devices: list[Device]) -> str:
    verb = "is" if len(devices) == 1 else "are"
    return f"{name_devices(devices)} {verb} busy {share(fmean(map(_busy_share, devices)))} of the time"


def _at_work(working: list[Device], without_work: list[Device]) -> Verdict:
    lowest = min(working, key=_busy_share)
    if _busy_share(lowest) < HEALTHY_SHARE:
        return Verdict(state=VerdictState.UNKNOWN, summary=f"{_how_busy([lowest])}, and no cause shows yet")
    evidence = []
    if len(working) > 1:
        evidence.append(f"the lowest is {lowest.label} at {share(_busy_share(lowest))}")
    if without_work:
        evidence.append(f"{name_devices(without_work)} held, but given no work")
    return Verdict(state=VerdictState.HEALTHY, summary=_how_busy(working), evidence=tuple(evidence))


def _host_only(diagnosis: NodeDiagnosis) -> Verdict:
    node = diagnosis.node
    sources = [node.collectors[name] for name in node.sources.accelerators if name in node.collectors]
    silent = node.silent_sources()
    if silent:
        evidence = (f"{', '.join(silent)}: {NO_ANSWER_YET}",)
        return Verdict(state=VerdictState.STARTING, summary="Waiting for the driver", evidence=evidence)
    if failed := _failed_sources(node):
        return Verdict(state=VerdictState.UNKNOWN, summary="No accelerator could be read", evidence=failed)
    looked = (f"looked for {', '.join(source.name for source in sources)}",) if sources else ()
    summary = "No accelerator found, so this is the host alone"
    return Verdict(state=VerdictState.HOST, summary=summary, evidence=looked)
