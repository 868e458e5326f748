"""TensorFlow: an XLA loop on one device, and `tf.distribute` on several."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from keras_msrl import tf_namespace
from keras_msrl.formulas import Tensor

Logs = dict[str, Tensor]
xp, WIDEST_FLOAT = tf_namespace.xp, "float64"


def differentiate(function: Callable[[], Any], variables: Sequence, state: Sequence) -> tuple:
    """`function()`, and a function from its outputs' cotangents to gradients of `variables`."""
    sources = [variable.value for variable in variables]
    with tf.GradientTape() as tape:
        outputs = function()

    def pull_back(cotangents: Any) -> list[Tensor]:
        found = tape.gradient(outputs, sources, cotangents, tf.UnconnectedGradients.ZERO)
        return [tf.convert_to_tensor(gradient) for gradient in found]

    return outputs, pull_back


def gradient(function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(point)
        value = function(point)
    return tape.gradient(value, point)


def snapshot(variables: Sequence) -> list[Tensor]:
    """The present values. They are copied only when a variable changes."""
    return [variable.value.value() for variable in variables]


def replica() -> tuple[Any, int]:
    """This replica's number, and how many there are."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return 0, 1
    return context.replica_id_in_sync_group, context.num_replicas_in_sync


def gather(rows: Tensor) -> Tensor:
    """Every replica's rows, in order. The identity on one device."""
    count = replica()[1]
    if count == 1:
        return rows
    gathered = tf.distribute.get_replica_context().all_gather(rows, axis=0)
    return tf.ensure_shape(gathered, (count * rows.shape[0], *rows.shape[1:]))


def sum_over_replicas(values: list[Tensor]) -> list[Tensor]:
    if replica()[1] == 1 or not values:
        return values
    return tf.distribute.get_replica_context().all_reduce("sum", values)


def scope(model: Any) -> AbstractContextManager:
    strategy = _strategy(model)
    return nullcontext() if strategy is None else strategy.scope()


def from_each_worker(model: Any, value: int) -> list[int]:
    strategy = _strategy(model)
    if strategy is None or len(strategy.extended.worker_devices) == strategy.num_replicas_in_sync:
        return [value]
    spread = strategy.experimental_distribute_values_from_function(
        lambda _: tf.constant([value], tf.int64)
    )
    return strategy.gather(spread, axis=0).numpy().tolist()


def is_chief(model: Any) -> bool:
    return model.distribute_strategy.extended.should_checkpoint


def compile_forward(model: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of arrays with any number of rows, traced once."""
    if model.run_eagerly:
        return lambda *arrays: _to_numpy(function(*map(tf.convert_to_tensor, arrays)))
    traced = _tracer(function)
    return lambda *arrays: _call(traced(*(((None, *a.shape[1:]), a.dtype) for a in arrays)), arrays)


def compile_steps(model: Any) -> Callable[[np.ndarray, np.ndarray, int], Logs]:
    """A function that trains on a block's first `count` batches, and returns the logs by step."""
    strategy = _strategy(model)

    def one_step(features: Tensor, response: Tensor) -> Logs:
        if strategy is None:
            return model.train_step((features, response))
        shards = strategy.experimental_distribute_values_from_function(
            lambda context: _shard(features, context)
        )
        logs = strategy.run(model.train_step, args=((shards, response),))
        return strategy.experimental_local_results(logs)[0]

    step: Any = one_step if model.run_eagerly else tf.function(one_step, autograph=False)

    def python_loop(features: np.ndarray, response: np.ndarray, count: int) -> Logs:
        batches = zip(features[:count], response[:count], strict=True)
        logs = [step(*map(tf.convert_to_tensor, batch)) for batch in batches]
        return tf.nest.map_structure(lambda *values: np.array(values), *logs)

    names: list[str] = []

    def loop(features: Tensor, response: Tensor, count: Tensor) -> Tensor:
        traced = step.get_concrete_function(features[0], response[0])
        names[:] = traced.structured_outputs

        def advance(index: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
            logs = traced(features[index], response[index])
            row = tf.stack([logs[name] for name in names])
            is_this_step = tf.equal(tf.range(features.shape[0]), index)
            return index + 1, tf.where(is_this_step[:, None], row, table)

        empty = tf.zeros((features.shape[0], len(names)))
        return tf.while_loop(lambda index, _: index < count, advance, (0, empty))[1]

    # Collective operations can be neither compiled by XLA nor placed in a graph's loop.
    if model.run_eagerly or strategy is not None:
        return python_loop
    traced = _tracer(loop, jit_compile=model.jit_compile)

    def run(features: np.ndarray, response: np.ndarray, count: int) -> Logs:
        is_first, arrays = not names, (features, response, np.int32(count))
        trace = traced(*((array.shape, array.dtype) for array in arrays))
        with ThreadPoolExecutor(1) as pool:
            if is_first and model.jit_compile:  # Compiling frees Python, and begins on one core.
                pool.submit(model.warm_up, features[0], response[0])
            table = _call(trace, arrays)
        return dict(zip(names, table[:count].T, strict=True))

    return run


def _tracer(function: Callable[..., Any], *, jit_compile: bool = False) -> Callable[..., Any]:
    """From each argument's shape and type to a trace, which is made once."""

    @cache
    def trace(*specs: tuple[tuple, Any]) -> Any:
        wrapped = tf.function(function, autograph=False, jit_compile=jit_compile or None)
        return wrapped.get_concrete_function(*(tf.TensorSpec(*spec) for spec in specs))

    return trace


def _call(trace: Any, arrays: Sequence) -> Any:
    """Without `tf.function`'s dispatch, which costs a step or two."""
    inputs = [tf.convert_to_tensor(array) for array in arrays]
    return _to_numpy(trace._call_flat(inputs, trace.captured_inputs))


def _to_numpy(outputs: Any) -> Any:
    if isinstance(outputs, dict):
        return {name: output.numpy() for name, output in outputs.items()}
    return outputs.numpy()


def _shard(features: Tensor, context: Any) -> Tensor:
    """Equal shards, filled up from the first rows. The objective drops the filling."""
    size = -(-features.shape[0] // context.num_replicas_in_sync)
    rows = context.replica_id_in_sync_group * size + np.arange(size)
    return tf.gather(features, rows % features.shape[0])


def _strategy(model: Any) -> Any:
    return model._distribute_strategy  # Set by Keras only for a model made in a strategy's scope.
