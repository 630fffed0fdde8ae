import pytest

from perfmon.recording.recorder import Recorder
from perfmon.samples import Sample, Tick
from tests.rigs.made_up import START


@pytest.fixture
def record(tmp_path):
    def write(readings, seconds=range(101), nodes=("sim",), name="run"):
        """`readings(second, node)` gives each round."""
        recorder = Recorder()
        recorder.start(tmp_path / name)
        for second in seconds:
            for node in nodes:
                for reading in (*readings(second, node), Tick(1.0)):
                    recorder.add(
                        Sample(node, type(reading).__name__, START + second, START + second, reading)
                    )
        recorder.stop()
        return tmp_path / name

    return write
