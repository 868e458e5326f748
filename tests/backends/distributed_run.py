"""One training run in a process of its own, for tests of devices, workers and back ends.

Usage: distributed_run.py MODE CASES OUT. Writes OUT/<case>-<worker>.npz for each case.
"""

import json
import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np

mode, cases, out = sys.argv[1], sys.argv[2].split(","), Path(sys.argv[3])
worker = json.loads(os.environ.get("TF_CONFIG", "{}")).get("task", {}).get("index", 0)
strategy = None
if mode in ("replicas", "three_replicas", "workers"):
    import tensorflow as tf

    if mode == "workers":
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    else:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 3
        )
        strategy = tf.distribute.MirroredStrategy(
            ["CPU:0", "CPU:1", "CPU:2"][: 2 + (mode != "replicas")]
        )

import keras  # noqa: E402

from keras_msrl import MSRL, MSRLRegressor, callbacks  # noqa: E402
from keras_msrl.datasets import make_simulation  # noqa: E402
from keras_msrl.training import shards  # noqa: E402

x, y = make_simulation("IV", "ii", n=130, p=3)
labels = np.digitize(y, [0.3, 1.5])
HELD_OUT = x[100:], y[100:]


def make(optimizer=lambda: keras.optimizers.SGD(0.1, global_clipnorm=0.5), network=None, **options):
    """Plain steps by default: Adam would hide a gradient that is off by a factor."""
    with nullcontext() if strategy is None else strategy.scope():
        if network is not None:
            keras.utils.set_random_seed(0)
        sizes = {"hidden": (8,)} if network is None else {"representer": network()}
        model = MSRL(**{"seed": 0, "critic_hidden": (8,)} | sizes | options)
        model.compile(optimizer(), jit_compile=False)
    return model


def noisy_network():
    layers = keras.layers
    hidden = [layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.3)]
    return keras.Sequential([*hidden, layers.Dense(2)])


def continuous():
    model = make()
    model.fit(x[:100], y[:100], batch_size=33, epochs=1, validation_data=HELD_OUT, verbose=0)
    model.save(out / f"{mode}-{worker}.keras")
    if strategy is not None:
        model.export(out / f"{mode}-{worker}.onnx", format="onnx")
    return model


def mixed():
    model = make(response=["continuous", "categorical"])
    model.fit(x, np.column_stack([y, labels]), batch_size=33, epochs=1, verbose=0)
    return model


def categorical_in_pairs():
    model = make(reference=None)
    model.fit(x, labels, batch_size=2, steps_per_epoch=3, epochs=1, verbose=0)
    return model


class Penalised(keras.layers.Layer):
    def call(self, inputs):
        self.add_loss(keras.ops.mean(keras.ops.square(inputs - 1)))
        return inputs


def named_weighted_and_regularised():
    def network():
        inputs = {"a": keras.Input((2,), name="a"), "b": keras.Input((1,), name="b")}
        dense = keras.layers.Dense(2, kernel_regularizer="l2", activity_regularizer="l1")
        return keras.Model(inputs, Penalised()(dense(keras.ops.hstack(list(inputs.values())))))

    model = make(network=network)
    for layer in model.representer.layers:  # The back ends draw different first weights.
        layer.set_weights([np.resize([0.5, -1, 0.25], w.shape) for w in layer.weights])
    inputs, responses = (
        {"a": x[:, :2], "b": x[:, 2]},
        np.column_stack([y, np.where(y > 1, np.nan, x[:, 0])]),
    )
    weights = {"sample_weight": 1 + labels, "validation_split": 0.2}
    model.fit(inputs, responses, batch_size=32, epochs=1, verbose=0, **weights)
    return model


def unseeded_stream():
    model = make(seed=None, network=noisy_network)
    keras.utils.set_random_seed(worker)
    model.fit(tf.data.Dataset.from_tensor_slices((x, y)).batch(32), epochs=2, verbose=0)
    return model


def shard(index):
    """Unequal, and only the second has the last class."""
    order = np.argsort(labels, kind="stable")
    rows = order[:37] if index == 0 else order[37:]
    return tf.data.Dataset.from_tensor_slices((x[rows], labels[rows].astype(str))).batch(16)


@mock.patch.object(shards, "rows_per_buffer", lambda _: 70)  # So that an epoch takes several turns.
def sharded(dataset=None, name="sharded"):
    dataset, model = dataset or shard(worker), make(reference=None)
    history = model.fit(dataset, epochs=3, validation_data=dataset, verbose=0)
    seen = {"rows": history.params["held_out_rows"], "steps": history.params["steps"]}
    np.savez(out / f"{name}_data-{worker}.npz", shares=model.response.classes[0].shares, **seen)
    return model


def sharded_by_function():
    def own_shard(context):
        return shard(context.input_pipeline_id if context.num_input_pipelines > 1 else 1)

    dataset = strategy.distribute_datasets_from_function(own_shard)
    model = sharded(dataset, "sharded_by_function")
    if mode == "replicas":
        rows = strategy.experimental_distribute_dataset(
            tf.data.Dataset.from_tensor_slices(x).batch(43)
        )
        np.testing.assert_allclose(model.predict(rows), model.predict(x), atol=1e-6)
    return model


def different_rows():
    try:
        make().fit(x + worker * x**2, y, epochs=1, verbose=0)
    except ValueError as error:
        np.savez(out / f"different_rows-{worker}.npz", message=str(error))


def estimator():
    fitted = MSRLRegressor(strategy=strategy, max_steps=8, random_state=0).fit(x, y)
    np.savez(out / f"estimator-{worker}.npz", r=fitted.transform(x))


def resumable(name="resumable", kill_at=None):
    def kill(batch, logs):
        if model.optimizer.iterations.numpy() == kill_at and (mode != "workers" or worker == 1):
            os.kill(os.getpid(), signal.SIGKILL)

    model = make(lambda: None, noisy_network)
    watchers = [
        callbacks.Resume(out / name),
        keras.callbacks.LambdaCallback(on_train_batch_end=kill),
    ]
    data = x, y
    if mode == "workers":  # Each has a shard.
        data = (tf.data.Dataset.from_tensor_slices(data).shard(2, worker).batch(16),)
    model.fit(*data, batch_size=33, epochs=5, callbacks=watchers, verbose=0)
    return model


def killed():
    return resumable("resumed", kill_at=12)


def resumed():
    return resumable("resumed")


for case in cases:
    model = globals()[case]()
    if model is not None:
        np.savez(
            out / f"{case}-{worker}.npz",
            weights=np.concatenate([np.ravel(v.numpy()) for v in model.changing_variables]),
            r=model.predict(
                x if model.schema.packing == "single" else {"a": x[:, :2], "b": x[:, 2]}
            ),
            epochs=model.history.epoch,
            logs=[values for _, values in sorted(model.history.history.items())],
            has_tensorflow="tensorflow" in sys.modules,
        )
