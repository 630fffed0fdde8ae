"""The keys that do more than change the view. Each returns what to tell the user."""

import re
import time

from perfmon.errors import PerfmonError
from perfmon.feeds.playback import Playback
from perfmon.model.snapshot import JobView
from perfmon.recording.recorder import Recorder


def next_job(playback: Playback, job: JobView | None) -> str | None:
    if not job or not job.other_jobs:
        return "You have no other job on this node."
    ids = sorted([job.id, *job.other_jobs])
    playback.choose_job(ids[(ids.index(job.id) + 1) % len(ids)])
    return None


def toggle_recording(recorder: Recorder | None, name: str) -> str:
    if not recorder:
        return "This is already a recording."
    if path := recorder.path:
        recorder.stop()
        return recorder.problem or f"Saved {path}"
    safe_name = re.sub(r"[^\w.-]", "_", name)
    try:
        recorder.start(f"perfmon-{safe_name}-{time.strftime('%Y%m%d-%H%M%S')}.jsonl.gz")
    except PerfmonError as error:
        return str(error)
    return f"Recording to {recorder.path}; r stops"
