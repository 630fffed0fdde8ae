"""The lessons' datasets. Students see the names of these functions on the screen."""

import collections
import io
import json
import mmap
import os
import random
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import torch
from PIL import Image
from plan import PLAN, SERVER, for_cpu_seconds, for_seconds, has_fault

RECORDS, RECORD_BYTES = 2048, 65536
READ_SECONDS = 0.4  # for each batch, so that it is slow on any disk
INDEX = json.dumps([{"file": f"{number}.jpg", "label": number % 10} for number in range(5000)])
TEXT = "the quick brown fox jumps over the lazy dog " * 200


def make_jpeg():
    file = io.BytesIO()
    Image.effect_mandelbrot((512, 512), (-2, -1.5, 1, 1.5), 20).convert("RGB").save(file, "JPEG")
    return file.getvalue()


def write_records():
    with open("records.bin", "wb") as file:
        file.write(os.urandom(RECORD_BYTES) * RECORDS)
        os.fsync(file)


def batch_seconds():
    return PLAN.slow_batch_seconds if PLAN.slow_batch_seconds and has_fault() else PLAN.batch_seconds


def decode_image(jpeg):
    image = Image.open(io.BytesIO(jpeg))
    return image.resize((224, 224), Image.Resampling.LANCZOS)


def read_records():
    descriptor = os.open("records.bin", os.O_RDONLY | os.O_DIRECT)
    buffers = [mmap.mmap(-1, RECORD_BYTES)]
    for _ in for_seconds(READ_SECONDS):
        offset = random.randrange(RECORDS) * RECORD_BYTES
        os.preadv(descriptor, buffers, offset)
    os.close(descriptor)


def download_batch():
    with urlopen(f"{SERVER}/batch") as reply:
        return reply.read()


def load_index(_worker):
    for _ in for_cpu_seconds(PLAN.index_seconds):
        json.loads(INDEX)


def tokenize(text):
    token = 0
    for letter in text:
        token = (token * 31 + ord(letter)) % 50_000
    return token


class Photos(torch.utils.data.Dataset):
    def __init__(self):
        self.jpeg = make_jpeg()

    def __len__(self):
        return PLAN.epoch_steps

    def __getitem__(self, index):
        if PLAN.source == "disk" and has_fault():
            read_records()
        if PLAN.source == "server" and has_fault():
            download_batch()
        for _ in for_cpu_seconds(batch_seconds()):
            decode_image(self.jpeg)
        return torch.ones(1024)


def text_batch():
    for _ in for_cpu_seconds(batch_seconds()):
        tokenize(TEXT)
    return torch.ones(1024)


def text_batches():
    pool = ThreadPoolExecutor(PLAN.threads)
    pending = collections.deque(pool.submit(text_batch) for _ in range(PLAN.threads))
    for _ in range(PLAN.epoch_steps):
        yield pending.popleft().result()
        pending.append(pool.submit(text_batch))


def make_loader():
    if PLAN.threads:
        return text_batches()
    if PLAN.source == "disk":
        write_records()
    return torch.utils.data.DataLoader(
        Photos(),
        batch_size=None,
        num_workers=PLAN.workers,
        worker_init_fn=load_index,
        multiprocessing_context="fork" if PLAN.workers else None,
    )
