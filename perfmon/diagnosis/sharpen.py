"""What stacks add to a finding's words: the rules must hedge where they cannot see the code."""

from msgspec.structs import replace

from perfmon.causes import Cause
from perfmon.diagnosis.rules.cores import NOT_WORKERS
from perfmon.diagnosis.rules.hang_unmeasured import SEE_WHERE
from perfmon.diagnosis.rules.loader import FIND_THE_WAIT
from perfmon.diagnosis.rules.main_process import IF_LOADING, LOOK_AT_STACK, PROFILE_THE_LOOP
from perfmon.model.code import Doing, doing, is_validating, runs_in_framework
from perfmon.model.profile import Times, name_of, share_doing
from perfmon.model.snapshot import Finding

MOSTLY = 0.5
LITTLE = 0.2  # workers cannot win back much more than this share of the loss
CLEAR_SHARE = 0.4  # of all that `where` lists; a function with less is not named in advice
VALIDATING = "its stack is in validation, not in training"


def sharpen(finding: Finding, loop: Times) -> Finding:
    """Doing it twice changes nothing. The cause stays as the rules gave it."""
    if not finding.where:
        return finding
    if finding.cause == Cause.HANG:
        advice = f"Find what {name_of(finding.where[0])} waits for. perfmon stacks shows the whole stack"
        return replace(finding, advice=finding.advice.replace(SEE_WHERE, advice))
    if finding.cause == Cause.NO_WORKERS:
        finding = _loading_or_not(finding, loop)
    if VALIDATING not in finding.evidence and _is_mostly_validation(loop):
        finding = replace(finding, evidence=(*finding.evidence, VALIDATING))
    first = finding.where[0]
    if first.share_percent < CLEAR_SHARE * sum(place.share_percent for place in finding.where):
        return finding
    name = name_of(first)
    advice = finding.advice.replace(PROFILE_THE_LOOP, f"Make {name} cheaper, or run it less often")
    advice = advice.replace(FIND_THE_WAIT, f"Cache or batch what they wait for in {name}")
    return replace(finding, advice=advice.replace(LOOK_AT_STACK, f"See what it does in {name}"))


def _is_mostly_validation(loop: Times) -> bool:
    validating = sum(seconds for stack, seconds in loop.items() if is_validating(stack))
    return validating > MOSTLY * sum(loop.values())


def _loading_or_not(finding: Finding, loop: Times) -> Finding:
    if not finding.advice.startswith(IF_LOADING):
        return finding
    remedy = finding.advice.removeprefix(IF_LOADING)
    loading = share_doing(loop, Doing.LOADING)
    if loading >= MOSTLY:
        return replace(finding, advice=f"That work is data loading: {remedy}")
    if loading > LITTLE:
        return replace(finding, advice=f"{loading:.0%} of that work is data loading: {remedy}")
    name = name_of(finding.where[0])
    has_loader = any(doing(stack) == Doing.LOADING or runs_in_framework(stack) for stack in loop)
    if not has_loader:  # the loop may read its data by hand
        advice = f"If {name} loads data, move it into a DataLoader and {remedy}. If not, make it cheaper"
        return replace(finding, advice=advice)
    reason = "the training loop itself is slow, not the loader"
    return replace(
        finding,
        summary=finding.summary.removesuffix(finding.reason or "") + reason,
        reason=reason,
        advice=f"Make {name} cheaper, or run it less often; {NOT_WORKERS}",
        suggested_workers=None,
    )
