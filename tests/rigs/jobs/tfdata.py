"""Keras's fit on tf.data and a simulated GPU. The argument is a name in job_cases.py."""

import os
import sys

import tensorflow as tf
from simgpu import SimGpu

SIDE = {"tfdata-healthy": 64, "tfdata-serial": 1100}[sys.argv[1]]
gpu = SimGpu(0)


def augment(_):
    image = tf.image.resize(tf.random.uniform((SIDE, SIDE, 3)), (32, 32), "lanczos5", antialias=True)
    return tf.reshape(image, [-1])[:32], 0.0


class Device(tf.keras.callbacks.Callback):
    async_safe = False

    def on_train_batch_end(self, batch, logs=None):
        gpu.synchronize(spin=False)
        gpu.launch(0.1)
        if batch == 5:
            print("training", flush=True)


def main():
    gpu.set_owner(os.getpid())
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(tf.data.Dataset.range(10**9).map(augment).batch(8).prefetch(2), verbose=0, callbacks=[Device()])


if __name__ == "__main__":
    main()
