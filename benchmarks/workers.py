"""Two workers beside one, each pinned to a core: python -m benchmarks.workers [NETWORK ...]"""

import argparse
import json
import multiprocessing
import os
import socket
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runner import rmse, row

FILES, FILE_ROWS, SIDE, EPOCHS = 8, 1024, 24, 8
BATCH_SIZES = {"wide CNN": 256, "CNN": 256, "dense": 1024}


def images(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy spot, and its distance from a corner with noise of 0.25."""
    rng = np.random.default_rng(seed)
    spots = rng.uniform(3, SIDE - 3, (FILE_ROWS, 2))
    rows, columns = np.exp(-((np.arange(SIDE) - spots.T[..., None]) ** 2) / 8)
    x = rows[:, :, None] * columns[:, None] + 0.1 * rng.normal(size=(FILE_ROWS, SIDE, SIDE))
    y = np.hypot(*spots.T) + 0.25 * rng.normal(size=FILE_ROWS)
    return x[..., None].astype(np.float32), y.astype(np.float32)


def network(name: str) -> Any:
    import keras
    from keras import layers

    if name != "dense":
        unit = 64 if name == "wide CNN" else 32
        sizes = ((unit, 1), (2 * unit, 2), (2 * unit, 1), (2 * unit, 2))
        hidden = [layers.Conv2D(n, 3, stride, "same", activation="relu") for n, stride in sizes]
        return keras.Sequential([*hidden, layers.Flatten(), layers.Dense(2)])
    hidden = [layers.Dense(1024, "relu") for _ in range(3)]
    return keras.Sequential([layers.Flatten(), *hidden, layers.Dense(2)])


def train(name: str, files: list[Path], index: int, addresses: list[str]) -> dict[str, Any]:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[index]])
    count = len(addresses)
    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy() if count > 1 else None
    import keras

    from keras_msrl import MSRL

    def batches() -> Any:
        size = BATCH_SIZES[name] // count
        for own in map(np.load, files[index::count]):
            parts = (np.split(own[key], FILE_ROWS // size) for key in "xy")
            yield from zip(*parts, strict=True)

    specs = tf.TensorSpec((None, SIDE, SIDE, 1)), tf.TensorSpec((None,))
    keras.utils.set_random_seed(0)
    with (strategy or tf.distribute.get_strategy()).scope():
        model = MSRL(representer=network(name), seed=0)
        model.compile()
    ends = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    data = tf.data.Dataset.from_generator(batches, output_signature=specs)
    model.fit(data, epochs=EPOCHS, callbacks=[clock], verbose=0)
    whole, (x, y) = time.perf_counter() - ends[0], images(FILES)
    return {
        "epoch": float(np.median(np.diff(ends[1:]))),
        "whole": whole,
        "rmse": rmse(model.conditional(x).mean(), y),
        "weights": zlib.crc32(np.concatenate(model.get_weights(), axis=None).tobytes()),
    }


def run(name: str, files: list[Path], count: int) -> dict[str, Any]:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(train, name, files, index, addresses) for index in range(count)]
        first, *others = (job.result() for job in jobs)
    if any(other["weights"] != first["weights"] for other in others):
        raise RuntimeError("The workers ended with different weights.")
    return first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(BATCH_SIZES))
    names = parser.parse_args().networks
    row("Network", "Workers", "An epoch, s", "Whole fit, s", "RMSE", header=True)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.npz") for number in range(FILES)]
        for number, path in enumerate(files):
            np.savez(path, **dict(zip("xy", images(number), strict=True)))
        for name in names:
            one, two = (run(name, files, count) for count in (1, 2))
            row(name, 1, f"{one['epoch']:.1f}", f"{one['whole']:.0f}", f"{one['rmse']:.3f}")
            times = (f"{two[k]:.1f} ({one[k] / two[k]:.2f}x)" for k in ("epoch", "whole"))
            row(name, 2, *times, f"{two['rmse']:.3f}")


if __name__ == "__main__":
    main()
