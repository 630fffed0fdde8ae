from perfmon.collectors.scheduler import FIRST_ANSWER_SECONDS
from tests.rigs.commands import perfmon
from tests.rigs.live_collectors import without_nvml
from tests.rigs.vendor_tools import install


def topo(tools, locale="C.UTF-8"):
    return perfmon("topo", environment=tools.environment | without_nvml(tools.folder) | {"LC_ALL": locale})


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


def test_a_driver_that_is_slow_to_wake_is_waited_for(tmp_path):
    tools = install(tmp_path, "nvidia-smi")
    script = tmp_path / "nvidia-smi"
    pause = f'test "$1" != --help-query-gpu || sleep {FIRST_ANSWER_SECONDS + 2.5}'
    script.write_text(script.read_text().replace("exec", f"{pause}; exec", 1))
    result = topo(tools)
    assert ("NV18" in result.stdout, result.stderr) == (True, "")


def test_the_c_locale_gets_ascii(tmp_path):
    text = topo(install(tmp_path, "sntilestat"), locale="C").stdout
    assert text.isascii()
    assert ["XRDU_0/RDU_1", "Simulated", "DataScale", "-", "-"] in [
        row.split()[:5] for row in text.splitlines()
    ]


def test_a_tool_that_fails_is_named(tmp_path):
    tools = install(tmp_path, "sntilestat")
    tools.configure("sntilestat", fault="error")
    result = topo(tools)
    assert "NUMA nodes" in result.stdout
    assert "sntilestat: ERROR: the simulated runtime is not running" in result.stderr
