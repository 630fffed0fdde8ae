"""Jobs in which `planted` takes most of the time that holds the device up, and `innocent` the rest.

The argument is a case of tests.benchmarks.stacks. The file `truth` gets a line for each step and each call.
"""

import concurrent.futures
import itertools
import os
import sys
import time

import torch
from simgpu import SimGpu

case = sys.argv[1]
gpu = SimGpu(0)
truth = os.open("truth", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def note(what, began):
    os.write(truth, f"{what} {began} {time.time()}\n".encode())


def planted(seconds):
    began, end = time.time(), time.thread_time() + seconds
    if case in ("worker-sleeps", "pool"):
        time.sleep(3 * seconds)
    else:
        while time.thread_time() < end:
            sum(range(500))
    note("planted", began)


def innocent(seconds):
    began, end = time.time(), time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))
    note("innocent", began)


def work(seconds):
    planted(0.7 * seconds)
    innocent(0.3 * seconds)


def step(number):
    gpu.launch(0.1)
    gpu.synchronize(spin=False)
    note("step", time.time())
    if number == 3:
        print("training", flush=True)


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, number):
        if "worker" in case:
            work(0.2)
        return torch.ones(4)


def loader():
    return torch.utils.data.DataLoader(Rows(), num_workers=int("no-workers" not in case))


def own_loop():
    for number, _ in enumerate(loader()):
        step(number)
        if case == "loop":
            work(0.12)
        elif case == "pauses" and number % 40 == 20:
            work(1.5)


def thread_pool():
    from torch.utils.tensorboard import SummaryWriter

    writer = SummaryWriter(flush_secs=2)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        coming = pool.submit(work, 0.1)
        for number in itertools.count():
            coming.result()
            coming = pool.submit(work, 0.1)
            step(number)
            writer.add_scalar("loss", 1.0, number)


class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 1)

    def forward(self, rows, labels=None):
        return {"loss": super().forward(rows).mean(), "logits": rows}


def trainer():
    import transformers

    class Device(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            step(state.global_step)

    def metrics(_):
        work(1.5)
        return {"score": 0}

    arguments = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        per_device_train_batch_size=1,
        remove_unused_columns=False,
        save_strategy="no",
        eval_strategy="steps" if case == "trainer-metrics" else "no",
        eval_steps=30,
    )
    transformers.Trainer(
        Net(),
        arguments,
        data_collator=lambda rows: {"rows": torch.stack(rows), "labels": torch.ones(len(rows))},
        train_dataset=Rows(),
        eval_dataset=torch.utils.data.Subset(Rows(), range(8)),
        compute_metrics=metrics,
        callbacks=[Device],
    ).train()


def lightning_fit():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def training_step(self, rows, number):
            step(number)
            if case == "lightning-loop":
                work(0.12)
            return self.net(rows)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.001)

    lightning.Trainer(accelerator="cpu", max_epochs=1, enable_checkpointing=False).fit(Model(), loader())


def main():
    torch.set_num_threads(1)
    gpu.set_owner(os.getpid())
    framework = case.partition("-")[0]
    {"trainer": trainer, "lightning": lightning_fit, "pool": thread_pool}.get(framework, own_loop)()


if __name__ == "__main__":
    main()
