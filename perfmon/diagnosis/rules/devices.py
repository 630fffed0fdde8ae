"""Causes that show on the devices themselves."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from perfmon.diagnosis.claims import Claim, Loss
from perfmon.diagnosis.stall import StallWatch
from perfmon.model.devices import Device, name_devices
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.samples.devices import BRAKES, Gpu, Tile
from perfmon.units import duration, number, percent, size

UNUSED_SECONDS = 5.0  # beside devices of the same job that work
UNUSED_ALONE_SECONDS = 60.0  # long enough for a job to start
LEAST_LOAD_PERCENT = 3.0


def steady_loss(devices: Sequence[Device], share: float) -> Loss:
    return lambda start, end: {device.id: share * (end - start) for device in devices}


def throttled(node: NodeState, device: Device) -> Claim | None:
    """The power cap is left out: under load it is ordinary."""
    braked = [r for r in device.readings if isinstance(r, Gpu) and not BRAKES.isdisjoint(r.clock_reasons)]
    if (
        len(braked) < min(3, len(device.readings))
        or len(device.readings) < 2
        or not (device.held or device.percent)
    ):
        return None
    latest = braked[-1]
    clock, top = latest.sm_clock_mhz, latest.max_sm_clock_mhz
    slowed = max(0.0, 1 - clock / top) if clock and top else None
    hot = any("thermal" in reason for reason in latest.clock_reasons)
    finding = Finding(
        cause="throttled",
        devices=(device.id,),
        pids=device.holders,
        summary=f"{device.label} is slowed by {'heat' if hot else 'a hardware brake'}",
        evidence=(
            f"clock {number(clock)} of {number(top)} MHz",
            f"{number(latest.temperature_celsius)} °C",
            f"the driver says {', '.join(reason for reason in latest.clock_reasons if reason in BRAKES)}",
        ),
        advice=f"Use another node, and report this one's {'cooling' if hot else 'power supply'}",
        lost_percent=None if slowed is None else round(100 * slowed, 1),
    )
    since = node.now - len(braked) * node.interval
    return Claim(
        node.name,
        ("clocks", device.id),
        finding,
        device.label,
        since,
        node.now,
        steady_loss([device], slowed or 0),
    )


def little_device_work(node: NodeState, tiles: Sequence[Device]) -> Claim | None:
    """`tiles` are one holder's."""
    readings = [r for tile in tiles for r in list(tile.readings)[-4:] if isinstance(r, Tile) and r.pid]
    if not readings or node.now - tiles[0].held_since < 2.5:
        return None
    executing = fmean(r.exec_percent or 0.0 for r in readings)
    pload, aload = (
        fmean(r.pload_percent or 0.0 for r in readings),
        fmean(r.aload_percent or 0.0 for r in readings),
    )
    # With no execution at all it is still loading its program for the first time.
    if pload + aload <= max(executing, LEAST_LOAD_PERCENT) or executing <= 0:
        return None
    label = name_devices(tiles)
    finding = Finding(
        cause="little-device-work",
        devices=tuple(tile.id for tile in tiles),
        pids=tiles[0].holders,
        summary=f"{label}: more time goes to loading programs and arguments than to executing",
        evidence=(
            f"exec {percent(executing)}",
            f"pload {percent(pload)}",
            f"aload {percent(aload)}",
            f"idle {percent(fmean(r.idle_percent or 0.0 for r in readings))}",
        ),
        advice="Use a larger batch size, or else compile with --num-tiles 1 or 2",
        lost_percent=round(pload + aload, 1),
    )
    since = max(tiles[0].held_since, node.now - 5)
    loss = steady_loss(tiles, (pload + aload) / 100)
    return Claim(node.name, ("loads", tiles[0].holders), finding, label, since, node.now, loss)


def unused_devices(node: NodeState, watches: Mapping[str, StallWatch]) -> Iterator[Claim]:
    """Allocated to the job, or held by a process that works on another device, and never used."""
    idle = [
        w.device for w in watches.values() if w.began is None and w.device.measured and not w.device.percent
    ]
    if not idle:
        return
    working = [(w.began, w.device) for w in watches.values() if w.warm and w.began is not None]
    elapsed = (node.job.elapsed_seconds or 0.0) if node.job else 0.0
    unused = []
    for device in idle:
        allocated = node.is_allocated(device)
        peers = [began for began, other in working if allocated or set(other.holders) & set(device.holders)]
        beside_work = bool(peers) and node.now - min(peers) >= UNUSED_SECONDS
        alone = allocated and not device.held and elapsed >= UNUSED_ALONE_SECONDS
        patience = UNUSED_SECONDS if beside_work else UNUSED_ALONE_SECONDS
        known, rested = device.activity.between(node.now - patience, node.now)
        if (beside_work or alone) and known >= UNUSED_SECONDS - 1 and known - rested < 0.01:
            unused.append(device)
    if not unused:
        return
    label, first = name_devices(unused), unused[0].reading
    memory = first.memory_used_bytes if isinstance(first, Gpu) else None
    if not node.job:
        advice = "Run one rank on each device, or hide this one with CUDA_VISIBLE_DEVICES"
    elif working:
        advice = f"Run one rank on each GPU, or ask for --gres=gpu:{len(working)}"
    else:
        advice = "Check that the program can use a GPU (torch.cuda.is_available()), or ask for none"
    finding = Finding(
        cause="unused-device",
        devices=tuple(device.id for device in unused),
        pids=tuple(dict.fromkeys(pid for device in unused for pid in device.holders)),
        summary=f"{label} {'does' if len(unused) == 1 else 'do'} nothing, though given to the job",
        evidence=(
            f"no work in the last {duration(unused[0].activity.end - unused[0].activity.start)}",
            f"{size(memory)} in use" if unused[0].held else "no process holds it",
            f"{len(working)} of the job's devices at work",
        ),
        advice=advice,
        lost_percent=100.0,
    )
    yield Claim(
        node.name,
        ("unused", None),
        finding,
        label,
        node.now - UNUSED_SECONDS,
        node.now,
        steady_loss(unused, 1.0),
    )
