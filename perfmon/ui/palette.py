"""The names of the styles that panels draw with. `themes.py` gives them their colours."""

from perfmon.model.snapshot import DeviceState, VerdictState
from perfmon.samples.devices import DeviceStatus

STATE_STYLES: dict[str, str] = {
    VerdictState.STALL: "bad",
    VerdictState.WARNING: "warn",
    VerdictState.HEALTHY: "good",
    VerdictState.HOST: "host",
    VerdictState.QUIZ: "accent",
    DeviceState.STALLED: "bad",
    DeviceState.UNDERFED: "bad",
    DeviceState.WAITING: "warn",
    DeviceState.THROTTLED: "warn",
    DeviceState.UNUSED: "warn",
    DeviceState.WORKING: "good",
    DeviceState.STARTING: "teal",  # the verdict of that name too
    DeviceState.COMPILING: "teal",
    DeviceStatus.LOST: "bad",
    DeviceStatus.HUNG: "bad",
}


def state_style(state: str) -> str:
    return STATE_STYLES.get(state, "dim")
