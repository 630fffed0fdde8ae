"""Diagnoses each job on a node apart from the others, from one copy of the node's state."""

from perfmon.model.node import NodeState
from perfmon.monitor import Monitor
from perfmon.samples import Sample, Tick
from perfmon.samples.job import Job

NO_JOB = ""  # the id of whatever runs outside every job


class JobMonitors:
    def __init__(self) -> None:
        self.node: NodeState | None = None
        self.by_job: dict[str, Monitor] = {}  # a job's monitor ends with it
        self.wall = 0.0  # of the latest tick

    def add(self, sample: Sample) -> bool:
        """Fold in one of this node's samples. True means that every job has been judged anew."""
        node = self.node = self.node or NodeState(sample.node)
        node.add(sample)
        if not isinstance(sample.reading, Tick):
            return False
        self.wall = sample.wall
        views = _views_by_job(node)
        self.by_job = {job_id: self.by_job.get(job_id) or Monitor(job_id or None) for job_id in views}
        for job_id, view in views.items():
            self.by_job[job_id].judge(view, sample.wall)
        return True


def _views_by_job(node: NodeState) -> dict[str, NodeState]:
    jobs = node.jobs[-1][1].jobs if node.jobs else ()
    views = {job.id: node.as_seen_by(job) for job in jobs}
    table = node.processes.table
    if table and table.chosen:
        return _view_of_chosen(node, jobs, views)
    if not views:
        return {NO_JOB: node}
    trainers = node.processes.trainers
    strays = [pid for pid in trainers if not any(view.is_our_process(pid) for view in views.values())]
    if strays:
        views[NO_JOB] = node.as_seen_by(Job(NO_JOB, pids=tuple(strays)))
    return views


def _view_of_chosen(
    node: NodeState, jobs: tuple[Job, ...], views: dict[str, NodeState]
) -> dict[str, NodeState]:
    """The processes that the user named are judged together, and are a job's only if they are all in it."""
    chosen = {pid for pid in node.processes.trainers if node.is_our_process(pid)}
    for job in jobs:
        if chosen and chosen.issubset(job.pids):
            return {job.id: views[job.id]}
    return {NO_JOB: node.as_seen_by(None)}
