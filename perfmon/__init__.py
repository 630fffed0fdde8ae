"""A terminal dashboard for compute nodes that says why the accelerators are waiting.

The names in `__all__` are the Python interface, which docs/python.md describes. All else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from perfmon import _redirect
from perfmon.errors import PerfmonError

if TYPE_CHECKING:
    from perfmon.api.live import snapshot, watch
    from perfmon.api.replays import replay
    from perfmon.api.reporting import Report, report
    from perfmon.causes import Cause
    from perfmon.model.snapshot import (
        CollectorView,
        DeviceState,
        Finding,
        GpuView,
        HolderView,
        HostView,
        JobView,
        LoaderView,
        NodeView,
        Place,
        ProcessView,
        ProgressView,
        Role,
        Snapshot,
        TileView,
        TrafficView,
        Verdict,
        VerdictState,
    )
    from perfmon.samples import Status
    from perfmon.samples.devices import DeviceStatus, MigInstance
    from perfmon.samples.progress import StepSource

__all__ = [
    "Cause",
    "CollectorView",
    "DeviceState",
    "DeviceStatus",
    "Finding",
    "GpuView",
    "HolderView",
    "HostView",
    "JobView",
    "LoaderView",
    "MigInstance",
    "NodeView",
    "PerfmonError",
    "Place",
    "ProcessView",
    "ProgressView",
    "Report",
    "Role",
    "Snapshot",
    "Status",
    "StepSource",
    "TileView",
    "TrafficView",
    "Verdict",
    "VerdictState",
    "replay",
    "report",
    "snapshot",
    "watch",
]

# Each name loads on first use, since every command imports this file. The rest are in `model.snapshot`.
_MODULES = {
    "snapshot": "api.live",
    "watch": "api.live",
    "replay": "api.replays",
    "report": "api.reporting",
    "Report": "api.reporting",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'perfmon' has no attribute {name!r}")
        return getattr(import_module(f"perfmon.{_MODULES.get(name, 'model.snapshot')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_redirect.install()
