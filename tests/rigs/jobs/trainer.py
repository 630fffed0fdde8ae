"""Hugging Face's Trainer on a tiny BERT and a simulated GPU. The argument is a name in job_cases.py."""

import os
import sys
import tempfile

import torch
from batches import burn
from simgpu import SimGpu
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

case = sys.argv[1].removeprefix("trainer-")
gpu = SimGpu(0)
started = {os.getpid()}


class Rows(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        return number % 2


def collate(labels):
    if case == "restarts" and os.getpid() not in started:
        started.add(os.getpid())
        burn(1.2)  # a worker opens its files and builds its tokeniser
    if case in ("no-workers", "one-worker"):
        burn(0.15)
    return {"input_ids": torch.ones(len(labels), 8, dtype=torch.long), "labels": torch.tensor(labels)}


def compute_metrics(_):
    burn(1.5 if case == "metrics" else 0)
    return {"score": 0}


class Device(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        gpu.synchronize(spin=False)
        if state.global_step == 5:
            print("training", flush=True)

    def on_prediction_step(self, *_, **__):
        gpu.synchronize(spin=False)


def main(folder):
    torch.set_num_threads(1)
    gpu.set_owner(os.getpid())
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    model = BertForSequenceClassification(BertConfig(vocab_size=100, **sizes))
    if case == "saves":
        model.register_buffer("ballast", torch.rand(150_000_000))
    model.register_forward_pre_hook(lambda module, _: gpu.launch(0.1 if module.training else 0.03))
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        report_to=[],
        max_steps=10**6,
        remove_unused_columns=False,
        dataloader_num_workers=int(case in ("one-worker", "restarts")),
        eval_strategy="steps" if case in ("metrics", "restarts") else "no",
        eval_steps=20,
        save_strategy="steps" if case == "saves" else "no",
        save_steps=20,
        save_total_limit=1,
    )
    data = {"train_dataset": Rows(400_000), "eval_dataset": Rows(80), "data_collator": collate}
    Trainer(model, arguments, compute_metrics=compute_metrics, callbacks=[Device], **data).train()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(scratch)
