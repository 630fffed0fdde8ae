"""Finds the files in which a job tells of its progress: its output, and TensorBoard's events."""

import itertools
import os
from collections import deque

from perfmon.collectors.system import procfs
from perfmon.collectors.system.files import regular_file
from perfmon.samples.processes import Process

EVENT_FILE = "events.out.tfevents."
# The search for an event file must stay light on a shared file system, beside a data set.
SEARCH_FOLDERS = 60
SEARCH_ENTRIES = 100  # of each folder
_LOG_WORDS = ("log", "run", "tensorboard", "tb", "out", "version")

FileId = tuple[int, int]


def output_files(pid: int) -> dict[FileId, str]:
    """Standard error and output, where they go to a file. Reading a pipe or terminal would steal them."""
    files = {}
    for descriptor in (1, 2):
        path = f"/proc/{pid}/fd/{descriptor}"
        if status := regular_file(path):
            files[status.st_dev, status.st_ino] = path
    return files


def find_event_file(trainer: Process) -> str | None:
    """TensorFlow keeps the file open. PyTorch's writer does not, but puts its PID in the name."""
    root = f"/proc/{trainer.pid}/root"
    for path in procfs.open_files(trainer.pid) or ():
        if os.path.basename(path).startswith(EVENT_FILE):
            return root + path
    folders = deque(_named_folders(trainer))
    for _ in range(SEARCH_FOLDERS):
        if not folders:
            break
        entries = _list(folders.popleft())
        for entry in entries:
            if entry.name.startswith(EVENT_FILE) and str(trainer.pid) in entry.name.split(".")[-3:]:
                return entry.path
        below = [entry for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name[0] != "."]
        for entry in sorted(below, key=lambda entry: entry.name):  # so that a run's latest date is first
            if any(word in entry.path.lower() for word in _LOG_WORDS):
                folders.appendleft(entry.path)
            else:
                folders.append(entry.path)
    return None


def _named_folders(trainer: Process) -> list[str]:
    """Its working folder, and the absolute paths on its command line."""
    values = [word.rpartition("=")[2] for word in trainer.command.split()[1:]]
    absolute = [f"/proc/{trainer.pid}/root{value}" for value in values if value.startswith("/")]
    return [f"/proc/{trainer.pid}/cwd", *absolute]


def _list(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(itertools.islice(entries, SEARCH_ENTRIES))
    except OSError:
        return []
