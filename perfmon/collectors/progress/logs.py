"""Finds the files in which a job tells of its progress: its output, and TensorBoard's events."""

import itertools
import os
import re
from collections import deque
from typing import NamedTuple

from perfmon.collectors.system import procfs
from perfmon.collectors.system.files import regular_file
from perfmon.samples.processes import Process

EVENT_FILE = "events.out.tfevents."
# The search for an event file must stay light on a shared file system, beside a data set.
SEARCH_FOLDERS = 60
SEARCH_ENTRIES = 100  # of each folder
_LOG_WORDS = re.compile("log|run|tensorboard|tb|out|version", re.IGNORECASE)

FileId = tuple[int, int]


def output_files(pid: int) -> dict[FileId, str]:
    """Standard error and output, where they go to a file. Reading a pipe or terminal would steal them."""
    files = {}
    for descriptor in (1, 2):
        path = f"/proc/{pid}/fd/{descriptor}"
        if status := regular_file(path):
            files[status.st_dev, status.st_ino] = path
    return files


class Folder(NamedTuple):
    """The names in one that matter to the search."""

    event_files: list[str]
    folders: list[str]


def find_event_file(trainer: Process, listed: dict[FileId, Folder]) -> str | None:
    """TensorFlow keeps the file open. PyTorch's writer does not, but puts its PID in the name.

    `listed` gathers the folders that were read, since the ranks of a run all search the same ones.
    """
    root = f"/proc/{trainer.pid}/root"
    for path in procfs.open_files(trainer.pid) or ():
        if os.path.basename(path).startswith(EVENT_FILE):
            return root + path
    folders = deque(_named_folders(trainer))
    for _ in range(SEARCH_FOLDERS):
        if not folders:
            break
        path = folders.popleft()
        folder = _list(path, listed)
        for name in folder.event_files:
            if str(trainer.pid) in name.split(".")[-3:]:
                return f"{path}/{name}"
        for name in folder.folders:  # sorted, so that a run's latest date is first
            below = f"{path}/{name}"
            if _LOG_WORDS.search(below):
                folders.appendleft(below)
            else:
                folders.append(below)
    return None


def _named_folders(trainer: Process) -> list[str]:
    """Its working folder, and the absolute paths on its command line."""
    values = [word.rpartition("=")[2] for word in trainer.command.split()[1:]]
    absolute = [f"/proc/{trainer.pid}/root{value}" for value in values if value.startswith("/")]
    return [f"/proc/{trainer.pid}/cwd", *absolute]


def _list(path: str, listed: dict[FileId, Folder]) -> Folder:
    try:
        status = os.stat(path)
        identity = (status.st_dev, status.st_ino)
        if identity not in listed:
            listed[identity] = _read_folder(path)
    except OSError:
        return Folder([], [])
    return listed[identity]


def _read_folder(path: str) -> Folder:
    with os.scandir(path) as scan:
        entries = [entry for entry in itertools.islice(scan, SEARCH_ENTRIES) if entry.name[0] != "."]
    return Folder(
        event_files=[entry.name for entry in entries if entry.name.startswith(EVENT_FILE)],
        folders=sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False)),
    )
