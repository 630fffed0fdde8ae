"""The slow training job of docs/walkthrough.md. It needs PyTorch, and no GPU.

The DataLoader is real. The work on either side of it is simulated, and takes the same time on any machine.
"""

import argparse
import time

import torch
from torch.utils.data import DataLoader, Dataset

BATCH_SIZE = 10
DECODE_SECONDS = 0.01  # of CPU time, for each picture
STEP_SECONDS = 0.04  # that a GPU would take for each batch


def decode():
    """Stands in for decoding and resizing a picture: it keeps one core busy."""
    done = time.process_time() + DECODE_SECONDS
    while time.process_time() < done:
        sum(range(1000))
    return torch.zeros(3, 32, 32)


def train_on(batch):
    """Stands in for a step on a GPU: it takes time, and needs no core."""
    time.sleep(STEP_SECONDS)


class Pictures(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()

    pictures = Pictures(options.steps * BATCH_SIZE)
    loader = DataLoader(pictures, batch_size=BATCH_SIZE, num_workers=options.workers)
    for batch in loader:
        train_on(batch)


if __name__ == "__main__":
    main()
