"""The fallback to nvidia-smi, against its stand-in."""

import asyncio

import pytest

from perfmon.collectors.base import Absent
from perfmon.collectors.gpus.failover import Failover
from perfmon.samples.devices import GpuProcess
from perfmon.units import GIB
from tests.rigs.live_collectors import live, without_nvml
from tests.rigs.vendor_tools import install

TOOL = "nvidia-smi"


@pytest.fixture
def tools(tmp_path):
    return install(tmp_path, TOOL)


def running(tools):
    return live(tools.environment | without_nvml(tools.folder), ["nvml", TOOL])


def test_one_long_run_gives_every_interval(tools):
    tools.configure(TOOL, busy=[80, 0, 0], mig=[2], processes=[[0, 31], [0, 32]])
    with running(tools) as run:
        busy, idle, mig = run.gpus(TOOL, lambda gpus: gpus[0].processes)
        tools.configure(TOOL, busy=[10, 0, 0])
        run.gpus(TOOL, lambda gpus: gpus[0].sm_percent == 10 and gpus[0].processes == ())
    assert (busy.sm_percent, busy.power_watts, busy.memory_used_bytes) == (80, 574, 2 * GIB)
    assert (busy.clock_reasons, busy.sm_clock_mhz) == (("power-cap",), 1980)
    assert busy.processes == tuple(GpuProcess(pid, 2 * GIB, name="python") for pid in (31, 32))
    assert (idle.sm_percent, idle.processes) == (0, ())
    assert (mig.status, mig.sm_percent) == ("mig", None)
    assert [call["arguments"][-2:] for call in tools.calls(TOOL) if "-lms" in call["arguments"]] == [
        ["-lms", "200"]
    ]


def test_renamed_and_missing_fields_cost_only_themselves(tools):
    tools.configure(TOOL, lacks=["power.draw", "clocks_event_reasons.active", "memory.reserved"])
    with running(tools) as run:
        gpu = run.gpus(TOOL)[0]
    assert (gpu.power_watts, gpu.clock_reasons, gpu.memory_reserved_bytes) == (71, ("power-cap",), None)


@pytest.mark.parametrize("lost", [0, 2])
def test_a_gpu_that_drops_out_keeps_its_row_and_comes_back(tools, lost):
    tools.configure(TOOL, gpus=3)
    with running(tools) as run:
        before = run.gpus(TOOL, lambda gpus: len(gpus) == 3)
        tools.configure(TOOL, gpus=3, lost=[lost])
        gpus = run.gpus(TOOL, lambda gpus: gpus[lost].status == "lost")
        tools.configure(TOOL, gpus=3)
        run.gpus(TOOL, lambda gpus: all(gpu.status == "ok" for gpu in gpus))
    assert [gpu.id for gpu in gpus] == [gpu.id for gpu in before]
    assert (gpus[lost].sm_percent, gpus[1].sm_percent) == (None, 0)


def test_the_tool_without_a_driver_is_absent(tools):
    tools.configure(TOOL, fault="no-driver")
    with running(tools) as run:
        assert "could not reach the NVIDIA driver" in run.message(TOOL, "absent")


def test_a_source_that_starts_to_work_waits_for_its_fallback_to_stand_down():
    async def scenario():
        handover = Failover("NVML")
        standing_in = asyncio.create_task(handover.stand_in())
        await asyncio.sleep(0)
        assert not standing_in.done()  # the preferred source has not tried yet
        handover.release()
        await standing_in
        assert not handover.claim()
        with pytest.raises(Absent, match="not needed"):
            await handover.stand_in()
        handover.stand_down()
        assert handover.claim()

    asyncio.run(scenario())
