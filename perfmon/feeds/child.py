"""The feed of this node, sampled by a child process, for when perfmon runs inside someone's program.

That program may be the trainer. On a thread of its own, the sampler would wait for the program's GIL at
each file that it reads, count as the program's work, and leave its thread behind in a hung driver.
"""

import os
import sys

import msgspec

from perfmon.collectors.base import Settings
from perfmon.collectors.system import children
from perfmon.errors import PerfmonError
from perfmon.feeds import wire
from perfmon.feeds.links import run_carrier
from perfmon.samples import Sink

# From the root, so that no file in the user's folder stands in for one of Python's own modules.
AGENT = ("/bin/sh", "-c", 'cd / && exec "$@"', "sh", sys.executable, "-m", "perfmon", "agent")


async def sample_node_in_child(settings: Settings, sink: Sink) -> str | None:
    """Sample until cancelled."""
    unframer = wire.Unframer()

    def take(line: bytes) -> None:
        for sample in unframer.take(line):
            unframer.complaint = None
            sink(sample)

    argv = [*AGENT, msgspec.json.encode(settings).decode()]
    path = os.pathsep.join(os.path.abspath(folder) for folder in _import_path())
    status = wire.ABANDONED_STATUS
    while status == wire.ABANDONED_STATUS:  # the program was suspended for long, and is back
        status = await run_carrier(argv, settings, take, os.environ | {"PYTHONPATH": path})
    reason = unframer.complaint or f"it {children.how_it_ended(status)}"
    raise PerfmonError(f"perfmon's sampler stopped: {reason}")


def _import_path() -> list[str]:
    """Where this program finds perfmon and its libraries. An empty entry means the user's folder."""
    return [*filter(None, sys.path), os.path.join(os.path.dirname(__file__), os.pardir, os.pardir)]
