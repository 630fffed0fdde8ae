"""The link matrices and NUMA lists of `nvidia-smi topo -m` and `rocm-smi --showtopo`."""

import re

from msgspec.structs import replace

from perfmon.parsers.values import amount, pci_address, without_colours
from perfmon.samples.topology import Endpoint

SELF = "X"

_CORES = re.compile(r"\d+(-\d+)?(,\d+(-\d+)?)*")
_NVIDIA_LINK = re.compile(r"X|NV\d+|SYS|SOC|NODE|PHB|PXB|PIX|C2C")
_ROCM_FACT = re.compile(r"GPU\[(\d{1,4})\]\s*: (?:\(Topology\) )?(Numa Node|PCI Bus): (\S+)", re.IGNORECASE)


def parse_nvidia_topology(text: str) -> list[Endpoint]:
    """Older drivers label a NIC by its own name, such as mlx5_0; newer ones say NIC0 and add a legend."""
    rows = [line.split() for line in without_colours(text).splitlines()]
    header = next((row for row in rows if row[:1] == ["GPU0"] and SELF not in row), [])
    labels = header[: header.index("CPU")] if "CPU" in header else header
    names = {row[0][:-1]: row[1] for row in rows if len(row) == 2 and row[0].endswith(":")}
    endpoints = {}
    for label, *cells in (row for row in rows if len(row) > len(labels) and row[0] in labels):
        if SELF not in cells:
            continue
        pairs = zip(labels, cells, strict=False)
        links = {other: link for other, link in pairs if other != label and _NVIDIA_LINK.fullmatch(link)}
        cores, numa_node, *_ = [*cells[len(labels) :], "", ""]
        endpoints[label] = Endpoint(
            label,
            links,
            name=names.get(label),
            numa_node=amount(numa_node) if numa_node.isdecimal() else None,
            cores=cores if _CORES.fullmatch(cores) else None,
        )
    return list(endpoints.values())


def parse_rocm_topology(text: str) -> list[Endpoint]:
    """Also reads `--showtoponuma` and `--showbus`, alone or in the same output.

    Of its matrices (weights, hops, link types) the types are told by their words, not by the title.
    """
    endpoints: dict[str, Endpoint] = {}
    labels: list[str] = []
    for line in text.splitlines():
        row = line.split()
        if fact := _ROCM_FACT.match(line.strip()):
            label = f"GPU{int(fact[1])}"
            endpoint = endpoints.get(label, Endpoint(label, {}))
            if fact[2].lower() == "numa node":
                endpoints[label] = replace(endpoint, numa_node=amount(fact[3]))
            else:
                endpoints[label] = replace(endpoint, pci_address=pci_address(fact[3]))
        elif row and all(re.fullmatch(r"GPU[0-9]{1,4}", word) for word in row):
            labels = row
        elif len(row) == len(labels) + 1 and row[0] in labels:
            links = {
                other: link for other, link in zip(labels, row[1:], strict=True) if link in ("XGMI", "PCIE")
            }
            endpoint = endpoints.get(row[0], Endpoint(row[0], {}))
            endpoints[row[0]] = replace(endpoint, links=endpoint.links | links)
    return sorted(endpoints.values(), key=lambda endpoint: int(endpoint.label[3:]))
