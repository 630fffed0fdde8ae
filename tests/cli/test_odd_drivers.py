"""Drivers and schedulers that misbehave, from the command to its output."""

import subprocess
import sys
import time

import pytest

from tests.rigs.commands import once, refusal
from tests.rigs.live_collectors import needs_compiler
from tests.rigs.simgpu import SimGpu, Trait, make_node

SAMPLES_TWICE = """
import asyncio, os, threading
from perfmon.collectors.base import Settings
from perfmon.feeds.live import open_live, run_feed

def sample():
    live = open_live(Settings(0.2, pids=(os.getppid(),), probe=True), 1.0, None, None)
    sources = set()
    asyncio.run(run_feed(live, lambda sample: sources.add(sample.reading and sample.source), asyncio.Event()))
    assert {"nvml", "processes", "host"} <= sources

before = threading.enumerate(), os.listdir("/proc/self/fd")
for _ in range(2):
    sample()
    assert (threading.enumerate(), os.listdir("/proc/self/fd")) == before
"""


@needs_compiler
def test_the_collectors_leave_no_thread_and_no_open_file(tmp_path, monkeypatch):
    for name, value in make_node(tmp_path, 2).items():
        monkeypatch.setenv(name, value)
    result = subprocess.run([sys.executable, "-c", SAMPLES_TWICE], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


@needs_compiler
def test_one_snapshot_waits_for_a_driver_that_is_slow_to_wake(tmp_path):
    node = once(environment=make_node(tmp_path, 1) | {"NVML_SIM_INIT_SECONDS": "7.5"})
    assert [gpu["status"] for gpu in node["gpus"]] == ["ok"]


def test_a_garbled_name_and_wild_sensors_cost_only_those_figures(job):
    job.gpu(0).set_traits(Trait.NAME_GARBLED | Trait.WILD_SENSORS)
    (gpu,) = once("-i", 0.2, "--duration", 1.5, environment=job.environment)["gpus"]
    assert gpu["name"] == "Simulated H100 80GB \ufffd\ufffd" and gpu["sm_percent"] is not None
    assert (gpu["power_watts"], gpu["temperature_celsius"], gpu["power_limit_watts"]) == (None, None, 700)
    assert gpu["note"] == "the driver gives an impossible power and temperature"


@needs_compiler
def test_a_failing_gpu_leads_the_verdict(tmp_path):
    environment = make_node(tmp_path, 2)
    sick = SimGpu(1, tmp_path)
    sick.set_owner(4_194_001)
    sick.launch(600)
    sick.set_health(pcie_width=4, ecc_errors=5)
    SimGpu(0, tmp_path).set_health(pcie_width=1, pcie_generation=1)  # idle
    time.sleep(1.5)  # a link is judged by the load in the second before its check, and the first is at once
    node = once("-i", 0.3, environment=environment)
    assert node["verdict"]["summary"] == "GPU 1 has a narrow PCIe link, x4 of x16"
    assert [each["cause"] for each in node["findings"]].count("device-fault") == 1
    assert node["gpus"][1]["state"] == "working"


@pytest.mark.parametrize(
    ("version", "words"),
    [
        ("slurm-wlm 21.08.5", "(--job needs 22.05): use --hosts gpu01,gpu02"),
        ("slurm 20.02.7", "under Slurm 20.02, perfmon's step could keep job 7 from its GPUs"),
        ("slurm 22.05.0", "a step was started"),
        ("", "a step was started"),
    ],
)
def test_no_step_is_started_under_a_slurm_in_which_it_would_take_the_gpus(tmp_path, version, words):
    job = "JobId=7 JobName=x UserId=ada GroupId=lab JobState=RUNNING NodeList=gpu[01-02]"
    scripts = {
        "scontrol": f"echo '{job}'",
        "srun": f'[ "$1" = --version ] && echo "{version}" || echo "srun: error: a step was started"',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    assert words in refusal("--job", 7, "--json", "--once", environment={"PATH": str(tmp_path)})
