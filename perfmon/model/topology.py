"""A node's topology as lines of plain text."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from perfmon.samples.topology import Endpoint, Topology
from perfmon.text import clip, plain
from perfmon.units import UNKNOWN

LINKS = {  # fastest first
    "NV#": "NVLink, with # links",
    "XGMI": "AMD Infinity Fabric",
    "C2C": "NVLink from chip to chip",
    "PIX": "PCIe, through one switch at most",
    "PXB": "PCIe, through several switches",
    "PHB": "PCIe, through the CPU's host bridge",
    "PCIE": "PCIe",
    "NODE": "PCIe, between host bridges of one NUMA node",
    "SYS": "PCIe, and across NUMA nodes: the slowest",
    "SOC": "PCIe, and across sockets: the slowest",
}


def describe(topology: Topology, columns: int = 80) -> list[str]:
    """Sections with a blank line between them. Titles start in the first column, and nothing else does."""
    endpoints = topology.endpoints
    linked = [endpoint for endpoint in endpoints if endpoint.links]
    unlinked = [f"No link matrix: {topology.note}."] if topology.note else []
    sections = {
        "Links": [*_matrix(linked, columns - 2), *_legend(linked), *_wrapped(unlinked, columns - 2)],
        "Devices": _devices(endpoints, columns - 2) or ["No accelerator was found."],
        "NUMA nodes": _wrapped(list(_numa_nodes(topology)), columns - 2) or ["The kernel lists none."],
    }
    lines = []
    for title, body in sections.items():
        if body:
            lines += ["", title, *(clip(plain(f"  {line}".rstrip()), columns) for line in body)]
    return lines[1:]


def _matrix(linked: Sequence[Endpoint], columns: int) -> Iterator[str]:
    """A row for each GPU. Columns that do not fit go in further blocks, the NICs' in their own."""
    rows = [endpoint for endpoint in linked if endpoint.id] or linked
    margin = max((len(row.label) for row in rows), default=0)
    cell = 1 + max([4, *(len(endpoint.label) for endpoint in linked)])
    room = max(1, (columns - margin) // cell)
    others = [endpoint for endpoint in linked if endpoint not in rows]
    for group in [[*rows, *others]] if len(linked) <= room else [rows, others]:
        for start in range(0, len(group), room):
            labels = [endpoint.label for endpoint in group[start : start + room]]
            yield " " * margin + "".join(label.rjust(cell) for label in labels)
            for row in rows:
                links = ("X" if label == row.label else row.links.get(label, UNKNOWN) for label in labels)
                yield row.label.ljust(margin) + "".join(link.rjust(cell) for link in links)
            yield ""


def _legend(linked: Sequence[Endpoint]) -> list[str]:
    rows = [endpoint for endpoint in linked if endpoint.id] or linked
    used = {re.sub(r"^NV\d+$", "NV#", link) for row in rows for link in row.links.values()}
    return [f"{link:<5} {meaning}" for link, meaning in LINKS.items() if link in used]


def _devices(endpoints: Sequence[Endpoint], columns: int) -> list[str]:
    if not endpoints:
        return []
    table = [("", "hardware", "driver", "PCI address", "NUMA")]
    for endpoint in endpoints:
        node = None if endpoint.numa_node is None else str(endpoint.numa_node)
        name, driver, address = endpoint.name, endpoint.driver, endpoint.pci_address
        table.append(
            (endpoint.label, name or UNKNOWN, driver or UNKNOWN, address or UNKNOWN, node or UNKNOWN)
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    widths[1] = max(8, min(widths[1], columns - (sum(widths) - widths[1]) - 8))
    return [
        "  ".join(clip(text, width).ljust(width) for text, width in zip(row, widths, strict=True))
        for row in table
    ]


def _numa_nodes(topology: Topology) -> Iterator[str]:
    for node, cores in sorted(topology.numa_cores.items()):
        near = " ".join(endpoint.label for endpoint in topology.endpoints if endpoint.numa_node == node)
        yield f"{node}  {f'cores {cores}' if cores else 'no cores'}{f': {near}' if near else ''}"


def _wrapped(paragraphs: Sequence[str], columns: int) -> list[str]:
    wrapper = textwrap.TextWrapper(max(10, columns), subsequent_indent="   ", break_on_hyphens=False)
    return [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]
