"""Which GPUs are a job's, as far as that follows from what any batch system tells."""

from collections.abc import Collection, Sequence

from perfmon.samples.devices import Gpu


def holders(gpu: Gpu) -> set[int]:
    in_instances = (pid for instance in gpu.mig_instances for pid in instance.pids)
    return {*(process.pid for process in gpu.processes or ()), *in_instances}


def known_gpus(visible: Sequence[Gpu], pids: Collection[int], named: Collection[str]) -> set[str]:
    """Those that the job's processes hold, or name by UUID in CUDA_VISIBLE_DEVICES."""
    held = {gpu.id for gpu in visible if not holders(gpu).isdisjoint(pids)}
    return held | {gpu.id for gpu in visible if {gpu.id, *(mig.id for mig in gpu.mig_instances)} & set(named)}


def certain_gpus(
    count: int | None,
    visible: Sequence[Gpu],
    pids: Collection[int],
    named: Collection[str],
    fenced_elsewhere: bool,
) -> tuple[str, ...] | None:
    """All the GPUs of a job that was given `count`, or None where that does not settle it.

    `fenced_elsewhere` says that perfmon is inside another job, and may see only that job's GPUs.
    """
    known = tuple(sorted(known_gpus(visible, pids, named)))
    if count is None:
        return known if known_gpus(visible, (), named) else None
    if len(known) >= count:
        return known
    if 0 < len(visible) <= count and not fenced_elsewhere:
        # A device cgroup shows only the job's GPUs, or else the job has all that there are.
        return tuple(sorted(gpu.id for gpu in visible))
    return None
