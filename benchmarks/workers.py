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
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.runner import rmse, row, timing

FILES, FILE_ROWS, SIDE, EPOCHS = 8, 1024, 24, 8
BATCH_SIZES = {"wide CNN": 256, "CNN": 256, "dense": 1024}
SEEDS = range(3)

type Scores = dict[str, float]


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


def dataset(files: list[str], batch_size: int) -> Any:
    """A record is an image's pixels and then its y, in float32."""
    import tensorflow as tf

    def parse(records: Any) -> tuple[Any, Any]:
        values = tf.io.decode_raw(records, tf.float32)
        return tf.reshape(values[:, :-1], (-1, SIDE, SIDE, 1)), values[:, -1]

    return tf.data.FixedLengthRecordDataset(files, 4 * (SIDE**2 + 1)).batch(batch_size).map(parse)


def train(name: str, files: list[str], seed: int, index: int, addresses: list[str]) -> Scores:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[index]])
    count, share = len(addresses), FILES // len(addresses)
    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy() if count > 1 else None
    import keras

    from keras_msrl import MSRL

    keras.utils.set_random_seed(seed)
    with (strategy or tf.distribute.get_strategy()).scope():
        model = MSRL(representer=network(name), seed=seed)
        model.compile()
    ends = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    data = dataset(files[index * share :][:share], BATCH_SIZES[name] // count)
    model.fit(data, epochs=EPOCHS, callbacks=[clock], verbose=0)
    whole, (x, y) = time.perf_counter() - ends[0], images(FILES)
    return {
        "epoch": float(np.median(np.diff(ends[1:]))),
        "whole": whole,
        "rmse": rmse(model.conditional(x).mean(), y),
        "weights": zlib.crc32(np.concatenate(model.get_weights(), axis=None).tobytes()),
    }


def run(name: str, files: list[str], seed: int, count: int) -> Scores:
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(train, name, files, seed, index, addresses) for index in range(count)]
        first, *others = (job.result() for job in jobs)
    if any(other["weights"] != first["weights"] for other in others):
        raise RuntimeError("The workers ended with different weights.")
    return first


def side_by_side(name: str, files: list[str], seed: int) -> list[Scores]:
    return [run(name, files, seed, count) for count in (1, 2)]


def spread(values: pd.Series, digits: int) -> str:
    return "{1:.{n}f} ({0:.{n}f} to {2:.{n}f})".format(*values.quantile([0, 0.5, 1]), n=digits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(BATCH_SIZES))
    names = parser.parse_args().networks
    gains = "Two are faster by, an epoch", "... the whole fit"
    row("Network", "One's epoch, s", *gains, "RMSE of one", "RMSE of two", header=True)
    with tempfile.TemporaryDirectory() as folder:
        files = [os.path.join(folder, f"{number}.bin") for number in range(FILES)]
        for number, path in enumerate(files):
            x, y = images(number)
            np.column_stack([x.reshape(FILE_ROWS, -1), y]).tofile(path)
        for name in names:
            pairs = [
                timing(f"workers {name} {seed}", partial(side_by_side, name, files, seed))
                for seed in SEEDS
            ]
            one, two = map(pd.DataFrame, zip(*pairs, strict=True))
            ratios = (spread(one[key] / two[key], 2) for key in ("epoch", "whole"))
            row(
                name, f"{one.epoch.median():.1f}", *ratios, spread(one.rmse, 3), spread(two.rmse, 3)
            )


if __name__ == "__main__":
    main()
