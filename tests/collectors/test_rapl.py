import asyncio
from pathlib import Path

import pytest

from perfmon.collectors.base import Absent, LatestReadings, Settings
from perfmon.collectors.host.rapl import RaplCollector
from perfmon.samples.host import EnergyZone


def read(root):
    return asyncio.run(RaplCollector(Settings(), LatestReadings(), root).read())


@pytest.fixture
def powercap(tmp_path):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "dram", "intel-rapl-mmio:0": "package-0"}
    for folder, name in zones.items():
        (tmp_path / folder).mkdir()
        for file, content in {
            "name": name,
            "energy_uj": 12_500_000,
            "max_energy_range_uj": 65_000_000,
        }.items():
            (tmp_path / folder / file).write_text(f"{content}\n")
    return tmp_path


def test_zones_are_read_once_each(powercap):
    (reading,) = read(powercap)
    assert reading.zones == (
        EnergyZone("intel-rapl:0", "package-0", 12.5, 65),
        EnergyZone("intel-rapl:0:0", "dram", 12.5, 65),
    )


def test_no_zones(tmp_path):
    with pytest.raises(Absent, match="no RAPL zones"):
        read(tmp_path)


def test_counters_that_only_root_may_read(powercap, monkeypatch):
    def refuse(path):  # file modes do not stop root, who may be running this
        raise PermissionError

    monkeypatch.setattr(Path, "read_text", refuse)
    with pytest.raises(Absent, match="only root"):
        read(powercap)
