"""A report's devices are the model's, so that it cannot disagree with the screen."""

import csv
import io

import pytest

from perfmon.samples.devices import Gpu, GpuProcess, Gpus, Tile, Tiles
from tests.rigs.made_up import gpu
from tests.rigs.reporting import data, text, words


@pytest.mark.parametrize("drawing", [0, 12])
def test_a_gpu_that_only_a_display_server_holds_is_not_used(record, drawing):
    display = Gpu("GPU-1", 1, sm_percent=drawing, processes=(GpuProcess(7, graphics=True),))
    report = data("report", record(lambda second, node: [Gpus((gpu(0, 96), display))]))
    assert ([each["id"] for each in report["gpus"]], report["device_percent"]) == (["GPU-0"], 96)
    assert data("report", record(lambda second, node: [Gpus((display,))], name="alone"))["gpus"] == []


def test_a_tile_is_busy_whenever_it_is_not_idle(record):
    path = record(lambda second, node: [Tiles((Tile("/XRDU_0/RDU_0/TILE_0", 8, 86, 4, 2, pid=10),), 1.0)])
    report = data("report", path)
    assert report["device_percent"] == report["tiles"][0]["busy_percent"] == 92
    assert report["nodes"][0]["device_percent"] == 92
    rows = csv.DictReader(io.StringIO(text("report", path, "--format", "csv")))
    assert {float(row["device_percent"]) for row in rows} == {92}


def test_each_gpu_of_a_mixed_node_has_its_own_label(record):
    path = record(lambda second, node: [Gpus((gpu(0), gpu(0, node="amd", vendor="amd")))])
    labels = {each["id"]: each["label"] for each in data("report", path)["gpus"]}
    assert labels == {"GPU-0": "GPU 0", "GPU-amd0": "AMD 0"}
    assert "sim AMD 0 Simulated GPU" in words("report", path, "--full")


def test_a_figure_that_the_model_drops_is_in_no_total(record):
    path = record(lambda second, node: [Gpus((gpu(power_watts=3_700_000 if second == 50 else 300),))])
    assert data("report", path)["mean_watts"] == pytest.approx(300)
