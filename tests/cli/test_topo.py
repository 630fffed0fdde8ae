import os
import subprocess
import sys

from tests.rigs.live_collectors import without_nvml
from tests.rigs.vendor_tools import install


def topo(tools):
    environment = os.environ | tools.environment | without_nvml(tools.folder)
    argv = [sys.executable, "-m", "perfmon", "topo"]
    return subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=60, check=True)


def test_a_node_with_every_vendor(tmp_path):
    tools = install(tmp_path)
    tools.configure("nvidia-smi", gpus=8, nics=8)
    result = topo(tools)
    lines = result.stdout.splitlines()
    assert result.stderr == ""
    rows = [line.split() for line in lines]
    assert max(map(len, lines)) <= 80
    assert ["GPU7", *["SYS"] * 4, *["PXB"] * 4] in rows
    assert ["GPU7", "Simulated", "H100", "80GB", "580.65.06", "0000:17:00.0", "1"] in rows
    assert ["AMD1", *["–"] * 8, "XGMI", "X"] in rows
    assert ["XRDU_0/RDU_1", "Simulated", "DataScale"] in [row[:3] for row in rows]


def test_a_tool_that_fails_is_named(tmp_path):
    tools = install(tmp_path, "sntilestat")
    tools.configure("sntilestat", fault="error")
    result = topo(tools)
    assert "NUMA nodes" in result.stdout
    assert "sntilestat: ERROR: the simulated runtime is not running" in result.stderr
