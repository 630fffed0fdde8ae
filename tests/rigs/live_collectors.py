"""The accelerator collectors under the real scheduler, in a process of their own.

A process can load only one NVML library, and only from the path that it started with.
"""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
import pytest

from perfmon.collectors.accelerators import accelerator_collectors
from perfmon.collectors.base import LatestReadings, Settings
from perfmon.collectors.scheduler import collect
from perfmon.samples import Sample
from tests.rigs.waiting import wait_for

ROOT = Path(__file__).parents[2]

needs_compiler = pytest.mark.skipif(not shutil.which("gcc"), reason="the simulated NVML library needs gcc")


def without_nvml(folder):
    """An environment in which NVML does not load, even on a machine that has it."""
    (folder / "no-nvml").mkdir(exist_ok=True)
    (folder / "no-nvml/libnvidia-ml.so.1").touch()
    return {"LD_LIBRARY_PATH": str(folder / "no-nvml")}


class Live:
    def __init__(self, process):
        self.process = process
        self.samples = []
        self.notes = {}  # by collector, as of the last sample
        self._seen = {}
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            sample, self.notes = msgspec.json.decode(line, type=tuple[Sample, dict])
            self.samples.append(sample)

    def sample(self, source, condition):
        """The source's first sample that meets the condition, after the one last returned."""

        def look():
            for place in range(self._seen.get(source, 0), len(self.samples)):
                self._seen[source] = place + 1
                if self.samples[place].source == source and condition(self.samples[place]):
                    return self.samples[place]
            return None

        return wait_for(look, 45)

    def reading(self, source, condition=lambda reading: True):
        return self.sample(source, lambda sample: sample.reading and condition(sample.reading)).reading

    def gpus(self, source, condition=lambda gpus: True):
        return self.reading(source, lambda reading: condition(reading.gpus)).gpus

    def message(self, source, status):
        return self.sample(source, lambda sample: sample.status == status).message


@contextlib.contextmanager
def live(environment, names, sysfs="/nonexistent", **settings):
    """Run the collectors whose names start with any of `names`. With `every`, none is read less often."""
    options = json.dumps([names, str(sysfs), {"interval": 0.2} | settings])
    argv = [sys.executable, "-m", __name__, options]
    with subprocess.Popen(argv, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE) as process:
        watcher = Live(process)
        try:
            yield watcher
        finally:
            process.kill()
            watcher.reader.join()


async def _main(names, sysfs, options):
    every = options.pop("every", None)
    settings = Settings(**options)
    everything = accelerator_collectors(settings, LatestReadings(), Path(sysfs))
    collectors = [collector for collector in everything if collector.name.startswith(tuple(names))]

    for collector in collectors if every else ():
        collector.every = min(collector.every, every)

    def write(sample):
        notes = {collector.name: collector.notes for collector in collectors}
        sys.stdout.buffer.write(msgspec.json.encode((sample, notes)) + b"\n")
        sys.stdout.flush()

    await collect(collectors, settings, "simulated", write)


if __name__ == "__main__":
    asyncio.run(_main(*json.loads(sys.argv[1])))
