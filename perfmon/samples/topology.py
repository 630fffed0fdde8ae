"""How a node's devices, NICs and NUMA nodes are joined."""

from perfmon.samples.record import Reading, Record


class Endpoint(Record, frozen=True):
    label: str  # GPU0, NIC1
    links: dict[str, str]  # by the other end's label: NV12, PIX, SYS, XGMI...
    id: str | None = None  # the Gpu's id
    name: str | None = None
    driver: str | None = None
    pci_address: str | None = None
    numa_node: int | None = None
    cores: str | None = None  # those near it


class Topology(Reading, frozen=True, tag="topology"):
    endpoints: tuple[Endpoint, ...]
    numa_cores: dict[int, str]
    note: str | None = None  # why links are missing
