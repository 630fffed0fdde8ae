"""Advice in the words of the job's own framework. Where that cannot be told, the usual spellings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perfmon.model.devices import Device
from perfmon.model.trainer import Trainer
from perfmon.samples.processes import Library


@dataclass(frozen=True)
class Framework:
    workers: str = "num_workers={count}"
    other_spelling: str = ""  # of that setting, where the framework is not certain
    persistent_workers: str = "Set persistent_workers=True on {loader}"
    save_less: str = "Save less often, or in the background (torch.distributed.checkpoint.async_save)"
    pause_less: str = "Evaluate or log less often, or compute the metrics on the device or in another process"
    more_threads: str = (
        "Give the pool about {count} threads (max_workers), and keep that many batches in flight"
    )
    threads_share_gil: bool = True

    def set_workers(self, count: int) -> str:
        return self.workers.format(count=count)


TORCH = Framework()
TRAINER = Framework(
    workers="dataloader_num_workers={count}",
    persistent_workers="Set dataloader_persistent_workers=True in TrainingArguments, for {loader}",
    save_less="Raise save_steps, or set save_only_model=True, in TrainingArguments",
    pause_less="Raise eval_steps or logging_steps, or make compute_metrics cheaper",
)
LIGHTNING = Framework(
    save_less="Raise ModelCheckpoint's every_n_train_steps, or add the plugin AsyncCheckpointIO",
    pause_less="Raise val_check_interval or log_every_n_steps, or lower limit_val_batches",
)
# Transformers is loaded, so the loop is probably Trainer's.
TRANSFORMERS = replace(
    TRAINER,
    other_spelling="on a DataLoader of your own, num_workers",
    persistent_workers=(
        "Set dataloader_persistent_workers=True (Trainer) or persistent_workers=True, for {loader}"
    ),
    save_less="Save less often (Trainer: save_steps; Lightning: every_n_train_steps), or in the background",
    pause_less=(
        "Evaluate or log less often (Trainer: eval_steps; Lightning: val_check_interval), "
        "or make the metrics cheaper"
    ),
)
UNKNOWN = replace(
    TRANSFORMERS,
    workers=TORCH.workers,
    other_spelling="in Trainer, dataloader_num_workers",
    persistent_workers="Set persistent_workers=True (in Trainer, dataloader_persistent_workers) on {loader}",
    more_threads="Give the loader about {count} threads (max_workers, num_parallel_calls or num_threads)",
)
TF_DATA = Framework(
    workers="num_parallel_calls=tf.data.AUTOTUNE, then .prefetch(tf.data.AUTOTUNE)",
    save_less="Raise ModelCheckpoint's save_freq, or set enable_async in tf.train.CheckpointOptions",
    pause_less="Raise validation_freq, lower validation_steps, or make the callbacks cheaper",
    more_threads="Give map and interleave num_parallel_calls=tf.data.AUTOTUNE, and end with .prefetch()",
    threads_share_gil=False,
)
DALI = Framework(
    more_threads='Give the DALI pipeline num_threads={count}, or decode on the GPU (device="mixed")',
    threads_share_gil=False,
)
JAX = replace(UNKNOWN, save_less="Save less often, or in the background (Orbax's AsyncCheckpointer)")
SAMBAFLOW = Framework(workers="--num-workers {count}")

# The first that is loaded counts. TensorBoard may load TensorFlow into a PyTorch job.
_BY_LIBRARY = {
    Library.DALI: DALI,
    Library.TRAINER: TRAINER,
    Library.LIGHTNING: LIGHTNING,
    Library.TRANSFORMERS: TRANSFORMERS,
    Library.TORCH: TORCH,
    Library.TENSORFLOW: TF_DATA,
    Library.JAX: JAX,
}
_BY_VENDOR = {"sambanova": SAMBAFLOW}


def framework_of(trainer: Trainer | None, devices: Sequence[Device]) -> Framework:
    for device in devices:
        if device.reading.vendor in _BY_VENDOR:
            return _BY_VENDOR[device.reading.vendor]
    libraries = trainer.libraries if trainer else set()
    return next((words for library, words in _BY_LIBRARY.items() if library in libraries), UNKNOWN)
