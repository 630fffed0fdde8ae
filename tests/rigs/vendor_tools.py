"""Stand-ins for the vendors' tools, and simulated tiles that a workload drives.

    tools = install(folder, "sntilestat")           # then run perfmon with tools.environment
    tools.configure("sntilestat", fault="hang")     # a running stand-in obeys at its next interval
    SimTiles(range(4), folder).launch(0.3)

The stand-ins themselves, with their settings and faults, are in stand_ins.py and newer_stand_ins.py.
"""

from __future__ import annotations

import json
import os
import shlex
import struct
import sys
import time
from collections.abc import Iterable
from pathlib import Path

TOOLS = ("sntilestat", "nvidia-smi", "rocm-smi")
NEWER_TOOLS = ("amd-smi", "xpu-smi", "hl-smi", "neuron-monitor", "neuron-ls")
SPAN = struct.Struct("4d")  # start, end, and the shares of it spent loading programs and arguments


class Tools:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "VENDOR_SIM": str(folder)}

    def configure(self, tool: str, **settings: object) -> None:
        """Replace the tool's settings."""
        draft = self.folder / f"{tool}.draft"
        draft.write_text(json.dumps(settings))
        draft.replace(self.folder / f"{tool}.json")

    def calls(self, tool: str) -> list[dict]:
        """The `pid` and `arguments` of each of the tool's runs so far."""
        log = self.folder / f"{tool}.calls"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def install(folder: Path, *tools: str) -> Tools:
    """Put these stand-ins, or those of TOOLS, in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    installed = Tools(folder)
    for tool in tools or TOOLS:
        program = Path(__file__).with_name("newer_stand_ins.py" if tool in NEWER_TOOLS else "stand_ins.py")
        command = shlex.join([sys.executable, "-I", "-S", str(program), str(folder), tool])
        (folder / tool).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / tool).chmod(0o755)
        installed.configure(tool)
    return installed


class SimTiles:
    """The work queue of some tiles, by their place in sntilestat's list. It is used like a SimGpu.

    `pload` and `aload` are the shares of each launch that go on loading; the rest is execution.
    """

    def __init__(
        self,
        tiles: Iterable[int] = range(4),
        folder: Path | None = None,
        pload: float = 0.004,
        aload: float = 0.002,
    ) -> None:
        self._tiles = list(tiles)
        self._path = Path(folder or os.environ["VENDOR_SIM"], f"tiles{self._tiles[0]}")
        self._path.with_suffix(".spans").write_bytes(b"")
        self._pload, self._aload = pload, aload
        self._free_at = 0.0

    def set_owner(self, pid: int, user: str | None = None, command: str | None = None) -> None:
        """List `pid` as the holder, by default with its real user and command; 0 for none."""
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps({"tiles": self._tiles, "pid": pid, "user": user, "command": command}))
        draft.replace(self._path.with_suffix(".holder"))

    def launch(self, seconds: float, load: float = 0.8) -> None:
        """`load` is there to match SimGpu: sntilestat reports no power."""
        start = max(time.time(), self._free_at)
        self._free_at = start + seconds
        with self._path.with_suffix(".spans").open("ab") as spans:
            spans.write(SPAN.pack(start, self._free_at, self._pload, self._aload))

    def synchronize(self, spin: bool = True) -> None:
        while (left := self._free_at - time.time()) > 0:
            if not spin:
                time.sleep(left)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(f'usage: eval "$(vendor_tools.py DIR [{" ".join(TOOLS + NEWER_TOOLS)}])"')
    for name, value in install(Path(sys.argv[1]).resolve(), *sys.argv[2:]).environment.items():
        print(f"export {name}={shlex.quote(value)}")
