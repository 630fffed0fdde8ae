"""Which frameworks a trainer uses, as far as shows from outside."""

from perfmon.collectors.system import procfs
from perfmon.samples.processes import Library

_COMPILED = {
    Library.TORCH: "/libtorch_python",
    Library.TENSORFLOW: "/libtensorflow_framework",
    Library.DALI: "/libdali",
    Library.JAX: "/jaxlib/",
}
# Transformers is pure Python, but its Trainer loads both of these.
_TRANSFORMERS_PARTS = ("/tokenizers/", "/safetensors/")
_TRAINER_FLAGS = (
    "--per_device_train_batch_size",
    "--dataloader_num_workers",
    "--do_train",
    "--save_strategy",
)
_LIGHTNING_FLAGS = ("--trainer.", "--ckpt_path")
_LIGHTNING_LOGS = "/lightning_logs/"


def compiled_libraries(pid: int) -> list[Library]:
    maps = procfs.read_text(f"/proc/{pid}/maps")
    found = [library for library, path in _COMPILED.items() if path in maps]
    if all(part in maps for part in _TRANSFORMERS_PARTS):
        found.append(Library.TRANSFORMERS)
    return found


def libraries_of(pid: int, command: str) -> tuple[Library, ...]:
    found = compiled_libraries(pid)
    if any(flag in command for flag in _TRAINER_FLAGS):
        found.append(Library.TRAINER)
    elif any(flag in command for flag in _LIGHTNING_FLAGS) or _has_lightning_log(pid):
        found.append(Library.LIGHTNING)
    return tuple(found)


def _has_lightning_log(pid: int) -> bool:
    """Only among its open files: a look into its folder could hang on a network file system."""
    return any(_LIGHTNING_LOGS in path for path in procfs.open_files(pid) or ())
