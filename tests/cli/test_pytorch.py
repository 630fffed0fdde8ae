"""The real command on real PyTorch loaders. Unlike the benchmark's, these hold on a busy machine."""

import contextlib
import importlib.util
import json

import pytest

from tests.rigs.live_collectors import needs_compiler
from tests.rigs.scenarios import SCENARIOS
from tests.rigs.workloads import PERFMON, bench_for

pytestmark = [
    needs_compiler,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch"),
]


@pytest.mark.parametrize("name", ["one-core", "server-pinned", "server-cpu-node"])
def test_the_cause_is_named(name):
    with contextlib.ExitStack() as stack:
        bench = bench_for(stack, name)
        trainer = bench.train(name, "--seconds", 120)
        monitor = bench.start([*PERFMON, "--json", "--duration", "60"])
        findings = (
            finding for line in monitor.stdout for finding in json.loads(line)["nodes"][0]["findings"]
        )
        assert any((f["cause"], f["pids"]) == (SCENARIOS[name].cause, [trainer.pid]) for f in findings)
