"""The headline for a node, and a word for each device."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from perfmon.causes import WARNINGS, Cause
from perfmon.diagnosis.claims import severity
from perfmon.diagnosis.node import NodeDiagnosis
from perfmon.diagnosis.stall import CALM_SHARE
from perfmon.model.devices import Device, name_devices
from perfmon.model.snapshot import DeviceState, Finding, HostView, NodeView, Verdict, VerdictState
from perfmon.text import plural
from perfmon.units import duration, share

_BLAMED = {
    "throttled": "throttled",
    Cause.UNUSED_DEVICE: "unused",
    Cause.LITTLE_DEVICE_WORK: "underfed",
    Cause.DEVICE_FAULT: "unknown",
}


def device_states(
    diagnosis: NodeDiagnosis, findings: Sequence[Finding], waiting: frozenset[str]
) -> dict[str, DeviceState]:
    """Each is one of: working, stalled, waiting (for a straggler), throttled, unused, underfed,
    starting, compiling, resting, free, other (not ours) and unknown."""
    states = {}
    for device in diagnosis.node.devices.by_id.values():
        watch = diagnosis.watches.get(device.id)
        if device.reading.vacant and not device.trouble:
            states[device.id] = "free"
        elif not device.measured:
            states[device.id] = "unknown"
        elif not device.held:
            states[device.id] = "working" if device.percent else "free"
        elif not watch:
            states[device.id] = "other"
        else:
            idle = device.activity.idle_share(device.held_since, device.activity.end)
            states[device.id] = (
                "working" if watch.warm or (idle is not None and idle < CALM_SHARE) else "starting"
            )
    for key, (trainer, watches) in diagnosis.groups.items():
        excuse = diagnosis.trainers[key].state if key in diagnosis.trainers else "working"
        old = not trainer or diagnosis.node.now - trainer.born > 120
        for watch in watches:
            if excuse != "working" and watch.since is not None:
                states[watch.device.id] = excuse
            elif old and watch.began is None:
                states[watch.device.id] = "resting"
    states |= dict.fromkeys(waiting & states.keys(), "waiting")
    for finding in reversed(findings):
        states |= {
            device: _BLAMED.get(finding.cause, "stalled") for device in finding.devices if device in states
        }
    return {device: DeviceState(state) for device, state in states.items()}


def verdict_of(finding: Finding) -> Verdict:
    state = VerdictState.WARNING if finding.cause in WARNINGS else VerdictState.STALL
    return Verdict(state=state, summary=finding.summary, evidence=finding.evidence)


def job_verdict(nodes: Sequence[NodeView]) -> tuple[Verdict, list[Finding]]:
    """The headline for many nodes, and all their findings, worst first."""
    ranked = sorted(
        ((f, node.name) for node in nodes for f in node.findings), key=lambda pair: severity(pair[0])
    )
    findings = [
        finding
        if f" on {name}" in finding.summary
        else msgspec.structs.replace(finding, summary=f"{name}: {finding.summary}")
        for finding, name in ranked
    ]
    if findings:
        return verdict_of(findings[0]), findings
    states = Counter(node.verdict.state for node in nodes if not node.stale)
    silent = [node.name for node in nodes if node.stale]
    evidence = [f"{count} {state}" for state, count in states.items() if len(states) > 1]
    evidence += (
        [f"no readings from {', '.join(silent[:4])}{' and others' * (len(silent) > 4)}"] if silent else []
    )
    busy = [
        (percent, f"{label} on {node.name}") for node in nodes for label, percent in working_devices(node)
    ]
    if not busy:
        state = VerdictState.UNKNOWN if not states else states.most_common(1)[0][0]
        return Verdict(
            state=state,
            summary=f"{plural(len(nodes), 'node')}, and no accelerator at work",
            evidence=tuple(evidence),
        ), []
    mean, lowest = sum(percent for percent, _ in busy) / len(busy), min(busy)
    summary = f"{plural(len(busy), 'device')} on {plural(len(nodes) - len(silent), 'node')}"
    summary += f", busy {mean:.0f}% of the time"
    return Verdict(
        state=VerdictState.HEALTHY,
        summary=summary,
        evidence=(f"the lowest is {lowest[1]} at {lowest[0]:.0f}%", *evidence),
    ), []


def working_devices(node: NodeView) -> list[tuple[str, float]]:
    """The label and busy percentage of each of our devices that is held."""
    unused = ("free", "resting", "starting")
    gpus = [
        (g.label, g.sm_percent)
        for g in node.gpus
        if g.ours and g.state not in unused and g.sm_percent is not None
    ]
    tiles = (tile for tile in node.tiles if tile.ours and tile.state not in unused)
    return gpus + [(tile.id, 100 - tile.idle_percent) for tile in tiles if tile.idle_percent is not None]


def verdict(
    diagnosis: NodeDiagnosis,
    findings: Sequence[Finding],
    states: Mapping[str, str],
    host: HostView,
    now: float,
) -> Verdict:
    node = diagnosis.node
    if node.is_stale(now):
        silence = f"No readings for {duration(now - node.now)}" if node.now else "No readings yet"
        return Verdict(
            state=VerdictState.UNKNOWN, summary=silence, evidence=tuple(filter(None, [node.link_trouble]))
        )
    if findings:
        return verdict_of(findings[0])
    cores: tuple[str, ...] = ()
    if host.busy_cores is not None and host.allowed_cores:
        cores = (f"{host.busy_cores:.1f} of {plural(host.allowed_cores, 'allowed core')} busy",)
    by_state: dict[str, list[Device]] = {}
    for device in (*node.devices.gpus, *node.devices.tiles):
        by_state.setdefault(states[device.id], []).append(device)
    if waiting := by_state.get("waiting"):
        return Verdict(
            state=VerdictState.STALL,
            summary=f"{name_devices(waiting)}: held up by another node",
            evidence=cores,
        )
    if new := [w.device for w in diagnosis.watches.values() if w.since and len(w.device.readings) < 2]:
        return Verdict(
            state=VerdictState.STARTING, summary=f"{name_devices(new)}: taking a first look at the idle time"
        )
    if working := [device for device in by_state.get("working", ()) if device.id in diagnosis.watches]:
        resting = by_state.get("resting")
        return _healthy(
            working, (*([f"{name_devices(resting)} held, but given no work"] if resting else []), *cores)
        )
    for state, words in (
        ("compiling", "held while the job compiles"),
        ("starting", "held, and it is too early to judge"),
        ("resting", "held, but given no work"),
    ):
        if state in by_state:
            headline = VerdictState.RESTING if state == "resting" else VerdictState.STARTING
            return Verdict(
                state=headline, summary=f"{name_devices(by_state[state])}: {words}", evidence=cores
            )
    if unknown := by_state.get("unknown"):
        why = unknown[0].trouble or getattr(unknown[0].reading, "note", None)
        summary = f"{name_devices(unknown)}: activity cannot be read"
        return Verdict(
            state=VerdictState.UNKNOWN, summary=summary, evidence=(*([why] if why else []), *cores)
        )
    if by_state:
        whose = "No process of this job" if "other" in by_state else "No process"
        return Verdict(state=VerdictState.IDLE, summary=f"{whose} holds an accelerator", evidence=cores)
    return _host_only(diagnosis, cores)


def _healthy(working: list[Device], cores: tuple[str, ...]) -> Verdict:
    busy = [1 - (d.activity.idle_share(d.activity.end - 5, d.activity.end) or 0.0) for d in working]
    verb = "is" if len(working) == 1 else "are"
    lowest = min(range(len(busy)), key=busy.__getitem__)
    spread = (f"the lowest is {working[lowest].label} at {share(busy[lowest])}",) if len(working) > 1 else ()
    summary = f"{name_devices(working)} {verb} busy {share(sum(busy) / len(busy))} of the time"
    return Verdict(state=VerdictState.HEALTHY, summary=summary, evidence=(*spread, *cores))


def _host_only(diagnosis: NodeDiagnosis, cores: tuple[str, ...]) -> Verdict:
    sources = [
        c for name in diagnosis.node.sources.accelerators if (c := diagnosis.node.collectors.get(name))
    ]
    if failed := [f"{c.name}: {c.message}" for c in sources if c.status == "failed"]:
        return Verdict(
            state=VerdictState.UNKNOWN, summary="No accelerator could be read", evidence=(*failed, *cores)
        )
    looked = (f"looked for {', '.join(c.name for c in sources)}",) if sources else ()
    return Verdict(
        state=VerdictState.HOST,
        summary="No accelerator found, so this is the host alone",
        evidence=(*cores, *looked),
    )
