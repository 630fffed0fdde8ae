"""`perfmon` with no subcommand: the dashboard, or its snapshots as text or JSON."""

import functools
import subprocess
import sys
from pathlib import Path

from perfmon.api.frames import LiveFrames
from perfmon.cli import output
from perfmon.cli.headless import follow
from perfmon.cli.on_finding import OnFinding, alerting
from perfmon.cli.options import Live, finish_recording, tell
from perfmon.model.views import without_idle
from perfmon.recording.recorder import Recorder
from perfmon.samples import Sample

HISTORY_SECONDS = 3600


def watch(
    live: Live,
    *,
    once: bool,
    as_json: bool,
    record: Path | None,
    overwrite: bool,
    skip_idle: bool,
    ascii_only: bool,
    on_finding: OnFinding | None = None,
) -> None:
    from perfmon.collectors.slurm.collector import is_extra_copy

    dashboard = not (once or as_json) and output.has_screen()
    if is_extra_copy():
        return
    recorder = Recorder(HISTORY_SECONDS if dashboard else 0)
    if record:
        recorder.start(record, overwrite=overwrite)
    try:
        if dashboard:
            ending = _show(live, recorder, skip_idle, ascii_only, on_finding)
        else:
            ending = _print(live, recorder, once, as_json, skip_idle, ascii_only, on_finding)
    finally:
        finish_recording(recorder)
    tell(ending)


def _show(
    live: Live, recorder: Recorder, skip_idle: bool, ascii_only: bool, on_finding: OnFinding | None
) -> str | None:
    from perfmon.collectors.stacks.dump import python_stack
    from perfmon.feeds.playback import LivePlayback
    from perfmon.ui.frame import Choices
    from perfmon.ui.session import Session
    from perfmon.ui.start import run_dashboard

    session = Session(
        LivePlayback(live.feed, recorder),
        Choices(skip_idle=skip_idle, ascii_only=ascii_only or output.needs_ascii()),
        recorder=recorder,
        look_closely=functools.partial(_look_closely, live, live.settings.mpi),
        stack=python_stack if live.settings.stacks and not live.remote else None,
        ask_for_stacks=functools.partial(_ask_for_stacks, live) if live.settings.stacks else None,
    )
    silent = subprocess.DEVNULL  # the command's output would be written over the screen
    with alerting(on_finding, complain=session.complaints.append, stdout=silent, stderr=silent) as check:
        session.playback.on_present.append(check)
        return run_dashboard(session, live.duration)


def _look_closely(live: Live, always_mpi: bool, loaders: bool, ranks: bool) -> None:
    live.settings.probe, live.settings.mpi = loaders, ranks or always_mpi


def _ask_for_stacks(live: Live, profile: bool, dump: bool) -> None:
    live.settings.profile, live.settings.dump_stacks = profile, dump


def _print(
    live: Live,
    recorder: Recorder,
    once: bool,
    as_json: bool,
    skip_idle: bool,
    ascii_only: bool,
    on_finding: OnFinding | None,
) -> str | None:
    """A stream of snapshots, or one: at the end of the run, or else as soon as there is a verdict."""
    stream = as_json and not once
    endless = not once and (as_json or recorder.path is not None or on_finding is not None)
    frames = LiveFrames(live)
    monitor = frames.monitor
    printed = 0

    def take(sample: Sample) -> bool:
        nonlocal printed
        recorder.add(sample)
        if not frames.add(sample):
            return False
        check(monitor)
        if stream:
            output.print_json(without_idle(monitor.snapshot(), skip_idle))
            printed += 1
        if endless or live.duration:
            return False
        return frames.has_verdict()

    with alerting(on_finding, stdout=sys.stderr) as check:  # standard output is for the snapshots
        ending = follow(live, take)
    if not printed and frames.count:
        snapshot = without_idle(monitor.snapshot(), skip_idle)
        if as_json:
            output.print_json(snapshot)
        else:
            output.print_text(snapshot, ascii_only=ascii_only)
    return ending
