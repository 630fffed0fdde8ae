"""Tells the job that holds a node's devices from other work that is watched beside it."""

from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.reports.recorded.processes import lineage


def is_bystander(node: NodeState, finding: Finding) -> bool:
    """False where it cannot be told: with no holder in sight, or if the user chose the processes."""
    table, processes = node.processes.table, node.processes.by_pid
    if finding.devices or not finding.pids or not table or table.chosen:
        return False
    devices = (device for device in node.devices.by_id.values() if node.is_ours(device))
    holders = {pid for device in devices for pid in device.holders if pid in processes}
    if not holders:
        return False
    above_holders = {process.pid for pid in holders for process in lineage(pid, processes)}
    launches = {processes[pid].launch for pid in holders} - {None}
    for pid in finding.pids:
        if pid in above_holders:
            return False
        if any(process.pid in holders or process.launch in launches for process in lineage(pid, processes)):
            return False
    return True
