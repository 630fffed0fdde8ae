"""Causes that show on the devices themselves."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from perfmon.causes import Cause
from perfmon.diagnosis.claims import Claim, Loss, Subject, Topic
from perfmon.diagnosis.stall import StallWatch
from perfmon.model.devices import Device, name_devices
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.units import duration, number, percent, size

BRAKED_READINGS = 3  # a brake also shows for a moment whenever the clocks change
LOWERED_SHARE = 0.05  # a clock this near its top is not being held back
UNUSED_SECONDS = 5.0  # beside devices of the same job that work
UNUSED_ALONE_SECONDS = 60.0  # long enough for a job to start
NO_WORK_SECONDS = 0.01
LOAD_READINGS = 4
LEAST_LOAD_PERCENT = 3.0  # healthy jobs load for a percent or two
FIRST_LOAD_SECONDS = 2.5  # every job begins by loading its program


class VendorWords(NamedTuple):
    visible_devices: str  # the variable that hides devices from a program
    check: str  # how a program tells that it can use one


CUDA_WORDS = VendorWords("CUDA_VISIBLE_DEVICES", "torch.cuda.is_available()")  # ROCm takes both as well
VENDOR_WORDS = {
    "intel": VendorWords("ZE_AFFINITY_MASK", "torch.xpu.is_available()"),
    "gaudi": VendorWords("HABANA_VISIBLE_MODULES", "torch.hpu.is_available()"),
    "neuron": VendorWords("NEURON_RT_VISIBLE_CORES", "its model is on the xla device"),
}


def steady_loss(devices: Sequence[Device], share: float) -> Loss:
    return lambda start, end: {device.id: share * (end - start) for device in devices}


def throttled(node: NodeState, device: Device) -> Claim | None:
    """The power cap is left out: under load it is ordinary."""
    braked = [reading for reading in device.readings if reading.brakes]
    if len(device.readings) < 2 or len(braked) < min(BRAKED_READINGS, len(device.readings)):
        return None
    if not device.held and not device.percent:
        return None
    latest = braked[-1]
    clock, top = latest.sm_clock_mhz, latest.max_sm_clock_mhz
    slowed = 1 - clock / top if clock and top else None
    if slowed is not None and slowed < LOWERED_SHARE:
        return None
    if any("thermal" in brake for brake in latest.brakes):
        brake, to_report = "heat", "cooling"
    else:
        brake, to_report = "a hardware brake", "power supply"
    finding = Finding(
        cause=Cause.THROTTLED,
        devices=(device.id,),
        pids=device.holders,
        summary=f"{device.label} is slowed by {brake}",
        evidence=(
            f"clock {number(clock)} of {number(top)} MHz",
            f"{number(latest.temperature_celsius)} °C",
            f"the driver says {', '.join(latest.brakes)}",
        ),
        advice=f"Use another node, and report this one's {to_report}",
        lost_percent=None if slowed is None else round(100 * slowed, 1),
    )
    since = node.now - len(braked) * node.interval
    loss = steady_loss([device], slowed or 0)
    subject = Subject(Topic.CLOCKS, device.id)
    return Claim(node.name, subject, finding, device.label, since, node.now, loss, busy_loss=loss)


def little_device_work(node: NodeState, tiles: Sequence[Device]) -> Claim | None:
    """`tiles` are one holder's devices, of a kind whose driver tells loading from executing."""
    readings = [r for tile in tiles for r in list(tile.readings)[-LOAD_READINGS:] if r.loads]
    if not readings or node.now - tiles[0].held_since < FIRST_LOAD_SECONDS:
        return None
    loads = [reading.loads for reading in readings if reading.loads]
    executing = fmean(load.executing for load in loads)
    programs = fmean(load.programs for load in loads)
    arguments = fmean(load.arguments for load in loads)
    loading = programs + arguments
    # With no execution at all it is still loading its program for the first time.
    if loading <= max(executing, LEAST_LOAD_PERCENT) or executing <= 0:
        return None
    busy = [reading.busy_percent for reading in readings if reading.busy_percent is not None]
    label = name_devices(tiles)
    finding = Finding(
        cause=Cause.LITTLE_DEVICE_WORK,
        devices=tuple(tile.id for tile in tiles),
        pids=tiles[0].holders,
        summary=f"{label}: more time goes to loading programs and arguments than to executing",
        evidence=(
            f"exec {percent(executing)}",
            f"pload {percent(programs)}",
            f"aload {percent(arguments)}",
            f"idle {percent(100 - fmean(busy) if busy else None)}",
        ),
        advice="Use a larger batch size, or else compile with --num-tiles 1 or 2",
        lost_percent=round(loading, 1),
    )
    since = max(tiles[0].held_since, node.now - LOAD_READINGS - 1)
    loss = steady_loss(tiles, loading / 100)
    subject = Subject(Topic.LOADS, tiles[0].holders)
    return Claim(node.name, subject, finding, label, since, node.now, loss, busy_loss=loss)


def unused_devices(node: NodeState, watches: Mapping[str, StallWatch]) -> Iterator[Claim]:
    """Allocated to the job, or held by a process that works on another device, and never used."""
    never_used = [watch.device for watch in watches.values() if watch.began is None]
    idle = [device for device in never_used if device.measured and not device.percent]
    if not idle:
        return
    working = [watch for watch in watches.values() if watch.warm]
    unused = [device for device in idle if _is_unused(node, device, working)]
    if not unused:
        return
    first, label = unused[0], name_devices(unused)
    finding = Finding(
        cause=Cause.UNUSED_DEVICE,
        devices=tuple(device.id for device in unused),
        pids=tuple(dict.fromkeys(pid for device in unused for pid in device.holders)),
        summary=f"{label} {'does' if len(unused) == 1 else 'do'} nothing, though given to the job",
        evidence=(
            f"no work in the last {duration(first.activity.end - first.activity.start)}",
            f"{size(first.reading.memory_used_bytes)} in use" if first.held else "no process holds it",
            f"{len(working)} of the job's devices at work",
        ),
        advice=_unused_advice(node, first, len(working)),
        lost_percent=100.0,
    )
    since = node.now - UNUSED_SECONDS
    yield Claim(
        node.name, Subject(Topic.UNUSED, None), finding, label, since, node.now, steady_loss(unused, 1.0)
    )


def _is_unused(node: NodeState, device: Device, working: Sequence[StallWatch]) -> bool:
    allocated = node.is_allocated(device)
    peers = [watch for watch in working if allocated or set(watch.device.holders) & set(device.holders)]
    peers_began = min((watch.began for watch in peers if watch.began is not None), default=node.now)
    job_age = node.job.elapsed_seconds if node.job else None
    if node.now - peers_began >= UNUSED_SECONDS:
        patience = UNUSED_SECONDS
    elif allocated and not device.held and (job_age or 0) >= UNUSED_ALONE_SECONDS:
        patience = UNUSED_ALONE_SECONDS
    else:
        return False
    span = device.activity.between(node.now - patience, node.now)
    return span.known >= UNUSED_SECONDS - 1 and span.busy < NO_WORK_SECONDS


def _unused_advice(node: NodeState, device: Device, working: int) -> str:
    words = VENDOR_WORDS.get(device.reading.vendor, CUDA_WORDS)
    if not node.job:
        return f"Run one rank on each device, or hide this one with {words.visible_devices}"
    if working:
        return f"Run one rank on each GPU, or ask for {node.job.scheduler.ask_for_gpus(working)}"
    return f"Check that the program can use a GPU ({words.check}), or ask for none"
