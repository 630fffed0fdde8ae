"""The files in deploy/, checked by the programs that read them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
DEPLOY = HERE.parents[1] / "deploy"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"it needs {program}")


@needs("promtool")
def test_the_alerts_fire_after_their_waits():
    done = subprocess.run(
        ["promtool", "test", "rules", HERE / "alert_cases.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@needs("systemd-analyze")
def test_systemd_takes_the_unit(tmp_path):
    unit = tmp_path / "perfmon-export.service"
    installed = str(Path(sys.executable).with_name("perfmon"))
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/perfmon/bin/perfmon", installed))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr
