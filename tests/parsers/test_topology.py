import json

from hypothesis import given
from hypothesis import strategies as st

from perfmon.parsers.topology import parse_nvidia_topology, parse_rocm_topology
from perfmon.samples.topology import Endpoint


def expected(captures, *kinds):
    files = json.loads((captures / "gpu-expected.json").read_text())["files"]
    return [((captures / name).read_text(), file) for name, file in files.items() if file["kind"] in kinds]


def test_the_nvidia_captures(captures):
    cases = expected(captures, "nvidia-topo")
    assert len(cases) == 3
    for text, file in cases:
        endpoints = parse_nvidia_topology(text)
        gpus = [
            {
                "index": int(e.label[3:]),
                "links": e.links | {e.label: "X"},
                "cpu_affinity": e.cores,
                "numa_node": e.numa_node,
            }
            for e in endpoints
            if e.label.startswith("GPU")
        ]
        assert gpus == file["devices"]
        assert {e.label: e.name for e in endpoints if e.label.startswith("NIC")} == file["nics"]


def test_the_rocm_captures(captures):
    cases = expected(captures, "rocm-toponuma", "rocm-showtopo")
    assert len(cases) == 2
    for text, file in cases:
        endpoints = parse_rocm_topology(text)
        assert [{"index": int(e.label[3:]), "numa_node": e.numa_node} for e in endpoints] == file["devices"]
        assert len(endpoints[0].links) == (11 if file["kind"] == "rocm-showtopo" else 0)


def test_an_nvidia_matrix(fixtures):
    assert parse_nvidia_topology((fixtures / "nvidia-smi/topo.txt").read_text()) == [
        Endpoint("GPU0", {"GPU1": "NV4", "NIC0": "PIX"}, numa_node=0, cores="0-11,24-35"),
        Endpoint("GPU1", {"GPU0": "NV4", "NIC0": "SYS"}, numa_node=1, cores="12-23,36-47"),
        Endpoint("NIC0", {"GPU0": "PIX", "GPU1": "SYS"}, name="mlx5_0"),
    ]


def test_an_older_driver_names_its_nics_and_gives_no_numa_node():
    assert parse_nvidia_topology(
        "\tGPU0\tmlx5_0\tCPU Affinity\nGPU0\t X \tPHB\t0-7\nmlx5_0\tPHB\t X \t\n"
    ) == [
        Endpoint("GPU0", {"mlx5_0": "PHB"}, cores="0-7"),
        Endpoint("mlx5_0", {"GPU0": "PHB"}),
    ]


def test_a_rocm_matrix(fixtures):
    assert parse_rocm_topology((fixtures / "rocm-smi/showtopo.txt").read_text()) == [
        Endpoint("GPU0", {"GPU1": "XGMI", "GPU2": "PCIE"}, pci_address="0000:c1:00.0", numa_node=0),
        Endpoint("GPU1", {"GPU0": "XGMI"}, pci_address="0000:c6:00.0", numa_node=0),
        Endpoint("GPU2", {"GPU0": "PCIE"}, pci_address="0000:d1:00.0"),
    ]


@given(
    st.lists(st.sampled_from(["GPU0", "GPU1", "X", "CPU", "NV2", "XGMI", "0", "\n", "GPU[0] : Numa Node:"]))
)
def test_links_never_lead_to_a_word_that_is_no_label(words):
    text = " ".join(words)
    for endpoint in parse_nvidia_topology(text) + parse_rocm_topology(text):
        assert set(endpoint.links) <= set(text.split()) - {"X", "CPU"}
