from perfmon.model.topology import describe
from perfmon.samples.topology import Endpoint, Topology


def test_a_small_node():
    endpoints = (
        Endpoint("GPU0", {"GPU1": "NV4", "NIC0": "PIX"}, "a", "Simulated A100", "580", "0000:10:00.0", 0),
        Endpoint("GPU1", {"GPU0": "NV4"}, "b", "\x1b[2Jx"),
        Endpoint("NIC0", {"GPU0": "PIX"}, None, "mlx5_0", numa_node=0),
    )
    assert describe(Topology(endpoints, {0: "0-7", 1: ""})) == [
        "Links",
        "       GPU0 GPU1 NIC0",
        "  GPU0    X  NV4  PIX",
        "  GPU1  NV4    X    –",
        "",
        "  NV#   NVLink, with # links",
        "  PIX   PCIe, through one switch at most",
        "",
        "Devices",
        "        hardware        driver  PCI address   NUMA",
        "  GPU0  Simulated A100  580     0000:10:00.0  0",
        "  GPU1  ?[2Jx           –       –             –",
        "  NIC0  mlx5_0          –       –             0",
        "",
        "NUMA nodes",
        "  0  cores 0-7: GPU0 NIC0",
        "  1  no cores",
    ]


def test_sixteen_gpus_and_twelve_nics_fit_80_columns_with_no_link_left_out():
    labels = [f"GPU{i}" for i in range(16)] + [f"NIC{i}" for i in range(12)]
    endpoints = tuple(
        Endpoint(
            label,
            {other: "PXB" for other in labels if other != label},
            label if "G" in label else None,
            "x" * 90,
            numa_node=0,
        )
        for label in labels
    )
    lines = describe(Topology(endpoints, {0: "0-63"}))
    assert max(map(len, lines)) <= 80
    assert sum(line.count("PXB") for line in lines if line.startswith("  GPU")) == 16 * 27


def test_missing_links_are_explained():
    assert "  No link matrix: no nvidia-smi on PATH." in describe(Topology((), {}, "no nvidia-smi on PATH"))
