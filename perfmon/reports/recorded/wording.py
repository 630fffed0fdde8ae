"""A finding speaks of the last few seconds, to someone at the screen. A report speaks of a whole run."""

import re
from dataclasses import replace

import msgspec

from perfmon.reports.figures import mean, ratio, small_share
from perfmon.reports.recorded.findings import RunFinding
from perfmon.reports.recorded.summary import Summary
from perfmon.units import duration, share

SHARE_OF_THE_TIME = re.compile(r"(\d+)% of the time")
NOTABLE_DIFFERENCE = 0.05  # a stall's own figure is worth a mention if it is this far from the run's


def for_whole_run(summary: Summary, found: RunFinding) -> RunFinding:
    finding = found.finding
    text, while_it_lasted = _restate(summary, found)
    if not found.stands:
        text = text.replace("The job is hung", "The job was hung for a time")
    evidence = (*while_it_lasted, *(line.replace(" so far", "") for line in finding.evidence))
    return replace(found, finding=msgspec.structs.replace(finding, summary=text, evidence=evidence))


def _restate(summary: Summary, found: RunFinding) -> tuple[str, list[str]]:
    """The summary with the run's figure in it, and the stall's own as evidence."""
    what, colon, why = found.finding.summary.partition(": ")
    recent = SHARE_OF_THE_TIME.search(what)
    lost = _lost_share(summary, found)
    if not recent or lost is None:
        return found.finding.summary, []
    idle = _idle_share(summary, found) if "idle" in what else None
    whole = lost if idle is None else idle
    what = SHARE_OF_THE_TIME.sub(f"{small_share(whole)} of the time", what)
    if why and lost < whole / 2:  # or it would take the blame for start-up and rest too
        colon = f"; one cause ({small_share(lost)}): "
    recent_share = int(recent[1]) / 100
    if abs(recent_share - whole) < NOTABLE_DIFFERENCE:
        return what + colon + why, []
    measure = "idle" if "idle" in what else "waiting"
    stall = f"{measure} {share(recent_share)} in a stall of {duration(found.finding.duration_seconds)}"
    return what + colon + why, [stall]


def _idle_share(summary: Summary, found: RunFinding) -> float | None:
    """Of the devices that the finding names."""
    busy = mean(
        device.busy_percent
        for device in (*summary.gpus, *summary.tiles)
        if device.node == found.host and device.id in found.finding.devices
    )
    return None if busy is None else 1 - busy / 100


def _lost_share(summary: Summary, found: RunFinding) -> float | None:
    """What the cause took from each device that the finding names or, with none, from each process."""
    named = [found.lost[key] for key in found.finding.devices if key in found.lost]
    part = ratio(mean(named or found.lost.values()), summary.real_seconds - summary.unread_seconds)
    return None if part is None else min(1.0, part)
