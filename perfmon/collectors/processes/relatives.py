"""From a busy process to the job that it is part of, where no device or scheduler leads there."""

from perfmon.collectors.processes.table import launcher_rank
from perfmon.collectors.system import procfs
from perfmon.model.families import WORKER_NAME


def trainer_of(pid: int) -> int | None:
    """If `pid` is a named loader worker, its trainer."""
    stat = procfs.stat(pid)
    if not stat or stat.name != WORKER_NAME or stat.parent <= 1 or not (parent := procfs.stat(stat.parent)):
        return None
    served = b"multiprocessing.forkserver" in procfs.read_bytes(f"/proc/{stat.parent}/cmdline")
    return parent.parent if served else stat.parent


def ranks_beside(pid: int) -> list[int]:
    """If `pid` is or belongs to a rank of mpirun or torchrun, all the ranks that its launcher started."""
    launcher = pid
    while launcher > 1 and launcher_rank(launcher) is not None and (stat := procfs.stat(launcher)):
        launcher = stat.parent
    if launcher == pid:
        return []
    return [
        child for child in procfs.children(launcher, all_threads=True) if launcher_rank(child) is not None
    ]
