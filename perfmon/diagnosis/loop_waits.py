"""Takes out of a loop's stacks the time in which it only waits for its device, which is no loss."""

from perfmon.causes import Cause
from perfmon.model.code import Doing, doing, may_wait_for_device, may_wait_for_peers
from perfmon.model.profile import Times, places, share_doing
from perfmon.model.snapshot import Finding

BURST_ERROR = 0.15  # of a share that is taken from one burst


def holding_up(loop: Times, finding: Finding) -> Times:
    """No more is left out than the device was busy: past that, a `.tolist()` is itself at work."""
    if finding.cause == Cause.STRAGGLER:  # ranks that take turns at being late also wait for each other
        loop = {stack: seconds for stack, seconds in loop.items() if not may_wait_for_peers(stack)}
    lost = (finding.lost_percent or 0) / 100
    busy = 1 - lost
    waiting = share_doing(loop, Doing.DEVICE_WAIT)
    if not waiting:
        return loop if finding.cause.periodic else _without_unnamed_wait(loop, lost)
    is_explained = finding.cause.periodic or waiting <= busy + BURST_ERROR
    kept = 0.0 if is_explained else 1 - busy / waiting
    weighed = {s: seconds * (kept if doing(s) == Doing.DEVICE_WAIT else 1) for s, seconds in loop.items()}
    return {stack: seconds for stack, seconds in weighed.items() if seconds}


def _without_unnamed_wait(loop: Times, lost: float) -> Times:
    """A line is the wait if it lasts as long as the device is busy, and other code fits the loss."""
    total = sum(loop.values())
    suspects = [stack for stack in loop if may_wait_for_device(stack)]
    if not suspects or not total:
        return loop
    wait = max(suspects, key=loop.__getitem__)
    share = loop[wait] / total
    fits_work = abs(share - (1 - lost)) <= BURST_ERROR
    could_be_the_loss = not wait[-1].calls and share <= lost + BURST_ERROR
    if not fits_work or could_be_the_loss:
        return loop
    rest = {stack: seconds for stack, seconds in loop.items() if stack != wait}
    others = places(rest, total)
    return rest if others and others[0].share_percent >= 100 * lost / 2 else loop
