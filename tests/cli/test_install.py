"""It runs from a wheel and from a git URL, outside the checkout. Building needs the package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not os.environ.get("CI"), reason="needs the package index; set CI=true")


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), "-q", "--no-deps"], check=True)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_has_its_lessons_and_templates(tmp_path, origin):
    if origin == "git" and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs git and a checkout")
    if origin == "wheel":
        pip("wheel", ROOT, "-w", tmp_path)
    pip("install", "--target", tmp_path / "site", next(tmp_path.glob("*.whl"), f"git+file://{ROOT}"))

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        ).stdout

    perfmon = tmp_path / "site/bin/perfmon"
    assert str(tmp_path) in run(sys.executable, "-c", "import perfmon; print(perfmon.__file__)")
    assert "STALL" in run(perfmon, "demo", "too-few-workers")
    lesson = next((tmp_path / "site/perfmon/lessons").glob("*.gz"))
    assert "<svg" in run(perfmon, "report", lesson, "--format", "html")
