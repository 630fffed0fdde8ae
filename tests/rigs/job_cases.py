"""Jobs as other people write them, each with the verdict that it should get. The scripts are in jobs/."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    script: str
    cause: str | None  # the right top finding; None is a job that is healthy or at rest
    says: str = ""  # words that its verdict or advice must hold
    state: str | None = None  # the verdict's, where the cause does not imply it
    working: float | None = None  # the true share of the devices' time, where the script fixes it
    ranks: int = 1  # more than one are started by torchrun
    frameworks: bool = False  # it needs more than PyTorch
    late: float = 0.0  # seconds that it runs before perfmon starts
    slow: bool = False  # mild or periodic, so it has 30 s to be named

    @property
    def deadline(self) -> float:
        return 30.0 if self.slow or self.cause == "hang" else 8.0

    @property
    def seconds(self) -> int:
        """How long it is watched."""
        if self.cause in (None, "hang"):
            return 32
        return 22 if self.slow else 12


JOBS = {
    "trainer-healthy": Job("trainer", None, frameworks=True),
    "trainer-no-workers": Job("trainer", "no-workers", "dataloader_num_workers=", frameworks=True),
    "trainer-one-worker": Job("trainer", "too-few-workers", "dataloader_num_workers=2", frameworks=True),
    "trainer-metrics": Job("trainer", "periodic-pause", "eval_steps", frameworks=True, slow=True),
    "trainer-restarts": Job(
        "trainer", "worker-restart", "dataloader_persistent_workers", frameworks=True, slow=True
    ),
    "trainer-saves": Job("trainer", "checkpoint", "save_steps", frameworks=True, slow=True),
    "lightning-healthy": Job("lightning_fit", None, frameworks=True),
    "lightning-validation": Job(
        "lightning_fit", "worker-restart", "the validation loader", frameworks=True, slow=True
    ),
    "lightning-metrics": Job(
        "lightning_fit", "periodic-pause", "val_check_interval", frameworks=True, slow=True
    ),
    "tfdata-healthy": Job("tfdata", None, frameworks=True),
    "tfdata-serial": Job("tfdata", "loader-threads", "num_parallel_calls", frameworks=True),
    "ranks-healthy": Job("ranks", None, ranks=2),
    "ranks-communicating": Job("ranks", None, ranks=2),
    "ranks-one-hangs": Job("ranks", "hang", "rank 1 (GPU 1) is stuck", ranks=2),
    "ranks-one-hung": Job("ranks", "hang", "rank 1 (GPU 1) is stuck", ranks=2, late=13, working=0.0),
    "ranks-deadlock": Job("ranks", "hang", "every rank spins", ranks=2),
    "ranks-deadlocked": Job("ranks", "hang", "every rank spins", ranks=2, late=13, working=0.0),
    "ranks-late-batches": Job("ranks", "straggler", "take turns", ranks=2, slow=True),
    "ranks-late-steps": Job("ranks", "straggler", "take turns", ranks=2, working=0.39),
    "ranks-long-sequences": Job("ranks", "straggler", "take turns", ranks=2, working=0.69, slow=True),
    "ranks-one-saves": Job("ranks", "checkpoint", "must wait", ranks=2, slow=True),
    "pool-healthy": Job("loops", None),
    "pool-gil": Job("loops", "loader-threads", "GIL"),
    "pool-no-prefetch": Job("loops", "loader-threads", "ahead"),
    "pool-io": Job("loops", "loader-threads", "wait on I/O", working=0.33),
    "thread-one-worker": Job("loops", "too-few-workers", working=0.5),
    "thread-no-workers": Job("loops", "no-workers"),
    "thread-blocked-workers": Job("loops", "workers-blocked"),
    "mild-one-worker": Job("loops", "too-few-workers", state="warning", working=0.86, slow=True),
    "mild-no-workers": Job("loops", "no-workers", state="warning", working=0.86, slow=True),
    "logging": Job("loops", "periodic-pause", slow=True),
    "long-steps": Job("loops", None, state="healthy"),
    "light-model": Job("loops", None, state="healthy"),
    "server-at-rest": Job("loops", None, state="resting"),
    "server-light-load": Job("loops", None, state="resting"),
    "notebook-late": Job("loops", None, state="resting", late=13),
    "worker-hangs": Job("loops", "hang", "delivers nothing"),
    "worker-hung": Job("loops", "hang", "delivers nothing", late=13, working=0.0),
    "stopped": Job("loops", "hang", "stopped", late=13, working=0.0),
    "zombie": Job("loops", "hang", "is dead"),
    "host-pids": Job("loops", "no-workers", "a guess"),
    "bystander": Job("loops", None, state="healthy"),
}
