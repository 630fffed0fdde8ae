"""Training runs with one planted fault each, and the verdict that each should get."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Scenario:
    cause: str | None  # the right top finding; None is a healthy run
    step: float = 0.05  # device seconds for each batch
    load: float = 0.8  # the share of the GPU's power range that a step draws
    device: str | None = "gpu"  # or "tiles", "mig", or None for a CPU node
    tile_loads: tuple[float, float] = (0.004, 0.002)
    spin: bool = False
    overlap: bool = False  # fetch the next batch while the device works
    # The loader.
    workers: int = 2
    batch_cpu: float = 0.015  # CPU seconds to make one batch
    source: str | None = None  # the Batches method that fetches one
    start: str = "fork"
    pin: bool = False
    unnamed: bool = False  # as before PyTorch named its workers
    validation_workers: int = 0
    epoch_steps: int = 10**6
    worker_setup: float = 0.0
    persistent: bool = False
    shared_objects: int = 0
    # The cores.
    cores: int | None = None
    worker_cores: int | None = None
    neighbours: int = 0
    quota: float | None = None
    # The main process.
    main_cpu: float = 0.0
    main_poll: float = 0.0  # a wait on a socket that is not the loader's
    checkpoint_every: int | None = None
    checkpoint_mib: int = 400
    leak_mib: int = 0  # for each step
    decoy: bool = False
    rests: bool = False  # as a notebook does, after a little work
    compile_seconds: float = 0.0
    # Several devices. Only the last rank has the fault, unless all do.
    ranks: int = 1
    all_ranks: bool = False
    launcher: str = "fork"  # or torchrun; spawn, as torch.multiprocessing does; a-rank, as Lightning does
    peers_sleep: bool = False
    heavier: float = 1.0  # the last rank's step, over the others'
    spare_gpu: bool = False
    hot: bool = False

    @property
    def periodic(self) -> bool:
        return self.cause in ("checkpoint", "worker-restart")

    @property
    def seconds(self) -> int:
        """How long it must be watched."""
        return 26 if self.leak_mib else 15 if self.periodic or self.step >= 1 else 10


SCENARIOS = {
    "healthy": Scenario(None),
    "healthy-spin": Scenario(None, spin=True),
    "healthy-pinned": Scenario(None, pin=True),
    "healthy-overlap": Scenario(None, workers=0, batch_cpu=0.03, overlap=True),
    "healthy-host-waits": Scenario(None, step=0.2, workers=1, batch_cpu=0.15, overlap=True),
    "healthy-epochs": Scenario(None, epoch_steps=50, worker_setup=0.8, persistent=True),
    "healthy-light": Scenario(None, step=0.02, load=0.1, batch_cpu=0.003),
    "healthy-long-steps": Scenario(None, step=2.0, batch_cpu=0.5, main_cpu=0.15),
    "healthy-ranks": Scenario(None, step=0.2, ranks=4, load=0.15),
    "healthy-tiles": Scenario(None, device="tiles", step=0.2),
    "healthy-cpu-node": Scenario(None, device=None, spin=True),
    "notebook": Scenario(None, rests=True, persistent=True, epoch_steps=30),
    "compiling": Scenario(None, compile_seconds=6),
    "one-worker": Scenario("too-few-workers", workers=1, batch_cpu=0.12),
    "one-worker-20ms": Scenario("too-few-workers", step=0.02, workers=1, batch_cpu=0.03),
    "one-worker-2s": Scenario("too-few-workers", step=2.0, workers=1, batch_cpu=3.5),
    "one-worker-spawn": Scenario("too-few-workers", workers=1, batch_cpu=0.1, start="spawn", pin=True),
    "one-worker-forkserver": Scenario("too-few-workers", workers=1, batch_cpu=0.08, start="forkserver"),
    "one-worker-unnamed": Scenario("too-few-workers", workers=1, batch_cpu=0.12, unnamed=True),
    "one-worker-validation": Scenario("too-few-workers", workers=1, batch_cpu=0.12, validation_workers=4),
    "one-worker-tiles": Scenario("too-few-workers", device="tiles", step=0.2, workers=1, batch_cpu=0.4),
    "one-worker-mig": Scenario("too-few-workers", device="mig", workers=1, batch_cpu=0.12),
    "one-core": Scenario("too-few-cores", workers=6, batch_cpu=0.15, cores=1),
    "pinned-workers": Scenario("too-few-cores", step=0.5, workers=3, batch_cpu=1.0, worker_cores=1),
    "neighbours": Scenario("too-few-cores", batch_cpu=0.07, cores=2, neighbours=4),
    "quota": Scenario("too-few-cores", batch_cpu=0.07, quota=0.5),
    "crowded-ranks": Scenario("too-few-cores", batch_cpu=0.12, cores=2, ranks=2, all_ranks=True),
    "disk": Scenario("slow-storage", batch_cpu=0.005, source="read_direct"),
    "disk-mmap": Scenario("slow-storage", batch_cpu=0.005, source="read_mapped"),
    "server": Scenario("workers-blocked", batch_cpu=0.005, source="read_server"),
    "server-pinned": Scenario("workers-blocked", batch_cpu=0.005, source="read_server", pin=True, spin=True),
    "server-cpu-node": Scenario("workers-blocked", device=None, batch_cpu=0.005, source="read_server"),
    "lock": Scenario("workers-blocked", workers=4, batch_cpu=0.005, source="read_locked"),
    "subprocess": Scenario("workers-blocked", step=0.3, batch_cpu=0.005, source="read_subprocess"),
    "no-workers": Scenario("no-workers", workers=0, batch_cpu=0.1, spin=True),
    "no-workers-1s": Scenario("no-workers", step=1.0, workers=0, batch_cpu=1.0, decoy=True),
    "slow-loop": Scenario("main-process", main_cpu=0.1),
    "slow-loop-pinned": Scenario("main-process", step=0.4, main_cpu=0.3, pin=True, spin=True),
    "slow-logger": Scenario("host-stall", main_poll=0.1),
    "checkpoint": Scenario("checkpoint", checkpoint_every=60),
    "epochs": Scenario("worker-restart", epoch_steps=50, worker_setup=0.8),
    "straggler": Scenario("straggler", step=0.1, workers=1, batch_cpu=0.25, ranks=4),
    "straggler-torchrun": Scenario(
        "straggler", step=0.1, source="read_server", workers=1, ranks=2, launcher="torchrun"
    ),
    "straggler-asleep": Scenario("straggler", step=0.1, workers=1, batch_cpu=0.25, ranks=3, peers_sleep=True),
    "straggler-heavy": Scenario("straggler", step=0.1, ranks=4, heavier=2.5, launcher="torchrun"),
    "straggler-heavy-spawned": Scenario("straggler", step=0.1, ranks=3, heavier=2.5, launcher="spawn"),
    "straggler-parent": Scenario(
        "straggler", step=0.1, workers=1, batch_cpu=0.25, ranks=3, launcher="a-rank"
    ),
    "small-model": Scenario(
        "little-device-work", device="tiles", step=0.02, main_cpu=0.07, tile_loads=(0.55, 0.1)
    ),
    "spare-gpu": Scenario("unused-device", spare_gpu=True),
    "hot": Scenario("throttled", hot=True),
    "copy-on-write": Scenario("memory-growth", batch_cpu=0.005, shared_objects=4_000_000),
    "leak": Scenario("memory-growth", leak_mib=2),
}
