"""Why a wrong answer is wrong: how that cause shows, beside what the screen had."""

from perfmon.causes import Cause
from perfmon.model.snapshot import NodeView, ProcessView, Role, VerdictState
from perfmon.text import plural
from perfmon.units import percent

SIGNS: dict[str, str] = {
    VerdictState.HEALTHY: "every device of the job works nearly all of the time, and draws power to match",
    Cause.TOO_FEW_WORKERS: "the trainer waits for data, its workers run flat out, and a core is free",
    Cause.TOO_FEW_CORES: "the workers spend much of their time queued, and the job's cores are full",
    Cause.SLOW_STORAGE: "the workers spend much of their time on disk",
    Cause.WORKERS_BLOCKED: "the trainer waits for data while its workers are asleep",
    Cause.LOADER_THREADS: "there are no worker processes, and the loop waits for its own threads",
    Cause.NO_WORKERS: "there are no worker processes, and the loop itself is busy making batches",
    Cause.MAIN_PROCESS: "at every step the trainer is busy and does not wait for data, and its workers rest",
    Cause.CHECKPOINT: "the device dips on a schedule, and the trainer writes a great deal in each dip",
    Cause.WORKER_RESTART: "the device dips once an epoch, and new worker processes appear in each dip",
    Cause.PERIODIC_PAUSE: "the device dips on a schedule, with no writing and no new workers",
    Cause.HANG: "no step has been made for a long time, and the trainers use next to no CPU or only spin",
    Cause.STRAGGLER: "steps go on slowly, one rank's device has gaps, and the others read 100% at low power",
    Cause.LITTLE_DEVICE_WORK: "an RDU's tiles spend longer on pload and aload than on exec",
    Cause.UNUSED_DEVICE: "one of the job's devices stays at 0% while another works at full speed",
    Cause.THROTTLED: "a device is busy, but hot or braked, and its clock is low",
    Cause.MEMORY_GROWTH: "the job's memory climbs steadily towards its limit",
    Cause.DEVICE_FAULT: "a device is lost, or its driver reports errors",
    Cause.HOST_STALL: "the device waits, and none of the processes' figures explains it",
}
_ABOUT_WORKERS = (
    Cause.TOO_FEW_WORKERS,
    Cause.TOO_FEW_CORES,
    Cause.SLOW_STORAGE,
    Cause.WORKERS_BLOCKED,
    Cause.LOADER_THREADS,
    Cause.NO_WORKERS,
    Cause.MAIN_PROCESS,
)


def why_not(picked: str, node: NodeView) -> list[str]:
    """As paragraphs."""
    subject = "In a healthy run," if picked == VerdictState.HEALTHY else f"With {picked},"
    paragraphs = [f"{subject} {SIGNS[picked]}."]
    if picked in _ABOUT_WORKERS and (trainer := _trainer_to_look_at(node)):
        paragraphs.append(f"Here {_trainer_figures(trainer)}. {_worker_figures(trainer)}.")
    elif readings := _device_figures(node):
        paragraphs.append(f"Here {readings}.")
    return paragraphs


def _device_figures(node: NodeView) -> str | None:
    percents = [device.busy_percent for device in node.devices if device.busy_percent is not None]
    if not percents:
        return None
    lowest, highest = percent(min(percents)), percent(max(percents))
    if len(percents) == 1:
        return f"the device reads {lowest} busy"
    return f"the devices read {lowest if lowest == highest else f'from {lowest} to {highest}'} busy"


def _trainer_to_look_at(node: NodeView) -> ProcessView | None:
    trainers = [process for process in node.processes if process.role == Role.TRAINER]
    blamed = {pid for finding in node.findings for pid in finding.pids}
    return max(trainers, key=lambda trainer: trainer.pid in blamed, default=None)


def _trainer_figures(trainer: ProcessView) -> str:
    figures = f"the trainer is at {percent(trainer.cpu_percent)} CPU"
    if trainer.wait_percent is None:
        return figures
    return f"{figures}, and waits for data {percent(trainer.wait_percent)}"


def _worker_figures(trainer: ProcessView) -> str:
    loader = trainer.loader
    if not loader or not loader.workers:
        return "It has no worker processes"
    shares = {
        "running": loader.running_percent,
        "queued": loader.queued_percent,
        "on disk": loader.disk_percent,
        "asleep": loader.asleep_percent,
    }
    known = ", ".join(f"{state} {percent(share)}" for state, share in shares.items() if share is not None)
    workers = f"It has {plural(loader.workers, 'worker')}"
    return f"{workers}: {known}" if known else workers
