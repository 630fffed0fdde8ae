"""Lightning on a simulated GPU. The argument is a name in job_cases.py."""

import os
import sys

import lightning
import torch
from batches import burn
from simgpu import SimGpu

case = sys.argv[1].removeprefix("lightning-")
gpu = SimGpu(0)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, number):
        gpu.synchronize(spin=False)
        gpu.launch(0.1)
        if number == 5:
            print("training", flush=True)
        return self.layer(batch).mean()

    def validation_step(self, batch, number):
        gpu.synchronize(spin=False)
        gpu.launch(0.03)

    def on_validation_epoch_end(self):
        burn(1.5 if case == "metrics" else 0)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.001)


def open_files(_):
    burn(1.2)


def main():
    torch.set_num_threads(1)
    gpu.set_owner(os.getpid())
    rows = torch.rand(100_000, 4)
    training = torch.utils.data.DataLoader(rows, batch_size=2, num_workers=1)
    validation = torch.utils.data.DataLoader(
        rows[:16], batch_size=2, num_workers=int(case == "validation"), worker_init_fn=open_files
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=1,
        val_check_interval=25,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Model(), training, validation)


if __name__ == "__main__":
    main()
