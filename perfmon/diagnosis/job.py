"""Runs every rule, over all the nodes that are being watched."""

from collections.abc import Sequence

from perfmon.diagnosis.claims import Claim
from perfmon.diagnosis.node import NodeDiagnosis
from perfmon.diagnosis.rules.faults import explain_stragglers
from perfmon.diagnosis.rules.hang import hangs
from perfmon.diagnosis.rules.mpi import mpi_stragglers
from perfmon.diagnosis.rules.stragglers import device_stragglers
from perfmon.diagnosis.rules.turns import TurnTaking


class JobDiagnosis:
    def __init__(self) -> None:
        self._turn_taking = TurnTaking()

    def claims(self, nodes: Sequence[NodeDiagnosis]) -> list[Claim]:
        """Each node's own, and then the rules that compare ranks, which may replace what they explain."""
        claims = [claim for diagnosis in nodes for claim in diagnosis.claims()]
        claims = device_stragglers(nodes, claims)
        claims = self._turn_taking.apply(nodes, claims)
        claims = explain_stragglers(claims)
        claims = hangs(nodes, claims)
        return [*claims, *mpi_stragglers([diagnosis.node for diagnosis in nodes])]
