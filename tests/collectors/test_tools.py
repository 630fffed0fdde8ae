"""What every vendor's tool may do wrong, acted out by its stand-in."""

import asyncio

import psutil
import pytest

from perfmon.collectors.system import children
from tests.rigs.live_collectors import live, without_nvml
from tests.rigs.vendor_tools import TOOLS, install
from tests.rigs.waiting import wait_for

FAULTS = {
    "die": "killed by signal 9",
    "error": "runtime is not running",
    "hang": "no answer",
    "garbage": "@@",
}


def devices(reading):
    return getattr(reading, "tiles", None) or reading.gpus


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_complaint_loses_its_colours():
    output = asyncio.run(children.run(["printf", r"\033[33mno library\033[0m"]))
    assert output.complaint() == "no library"


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("tool", TOOLS)
def test_a_fault_is_named_and_recovered_from(tmp_path, tool, fault):
    tools = install(tmp_path, tool)
    with live(tools.environment | without_nvml(tmp_path), ["nvml", "amdgpu", tool]) as run:
        before = run.reading(tool)
        tools.configure(tool, fault=fault)
        assert FAULTS[fault] in run.message(tool, "failed")
        tools.configure(tool)
        run.reading(tool, lambda reading: devices(reading) == devices(before))
    for call in tools.calls(tool):
        wait_for(lambda pid=call["pid"]: has_ended(pid))
