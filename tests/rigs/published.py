"""Makes a recording fit to publish: no name or path of the machine that made it, and no bystanders."""

import re
from itertools import islice

from msgspec.structs import replace

from perfmon.recording import lines
from perfmon.samples.devices import Tiles
from perfmon.samples.processes import Processes
from perfmon.samples.stacks import Profiles, StackDumps

NODE = "sim-node"
BLOCK_SAMPLES = 100


def _without_folders(text):
    return re.sub(r"/[^\s'\"]*/", "", text)


def _moved(frame):
    """Libraries go under /usr, and the job's own files into one folder."""
    library = re.search(r"/lib/python3.*", frame.path)
    if library:
        return replace(frame, path=f"/usr{library[0]}")
    return replace(frame, path=re.sub(r".*/", "/job/", frame.path))


def _cleaned(sample, command):
    def rename(text):
        return command if command and "train.py" in text else _without_folders(text)

    reading = sample.reading
    if isinstance(reading, Processes):
        watched = (process for process in reading.processes if process.watched)
        reading = replace(
            reading, processes=tuple(replace(p, user="user", command=rename(p.command)) for p in watched)
        )
    elif isinstance(reading, Tiles):
        tiles = (
            replace(t, user="user", command=rename(t.command or "")) if t.pid else t for t in reading.tiles
        )
        reading = replace(reading, tiles=tuple(tiles))
    elif isinstance(reading, Profiles | StackDumps):
        moved = (replace(p, frames=tuple(map(_moved, p.frames))) for p in reading.processes)
        reading = replace(reading, processes=tuple(moved))
    return replace(sample, node=sample.node and NODE, reading=reading)


def publish(samples, path, command=None):
    """`command` replaces the training script's, whose arguments would give a lesson's answer away."""
    cleaned = (lines.encode(_cleaned(sample, command)) for sample in samples)
    with open(path, "wb") as file:
        file.write(lines.pack(lines.HEADER))
        while block := b"".join(islice(cleaned, BLOCK_SAMPLES)):
            file.write(lines.pack(block))
