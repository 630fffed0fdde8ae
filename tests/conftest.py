import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.rigs.commands import small_job

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def _children_get_default_signals():
    """Under nohup or in the background some signals are ignored, and every child would inherit that.

    A handler that does nothing keeps the suite deaf to them, and is not inherited.
    """
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def fixtures():
    return ROOT / "fixtures"


@pytest.fixture(scope="session")
def captures():
    """Other people's real tool output, which lies beside the checkout and is not part of it."""
    folder = ROOT.parent / "shared" / "captures"
    if not folder.is_dir():
        pytest.skip("the third-party captures are not beside this checkout")
    return folder


@pytest.fixture
def job(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("the simulated NVML library needs gcc")
    with small_job(tmp_path / "gpus") as running:
        yield running
