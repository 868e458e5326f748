"""TensorFlow: an XLA loop on one device, and `tf.distribute` on several."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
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
    if replica()[1] == 1:
        return values
    return tf.distribute.get_replica_context().all_reduce("sum", values)


def scope(model: Any) -> AbstractContextManager:
    strategy = _strategy(model)
    return nullcontext() if strategy is None else strategy.scope()


def from_each_worker(model: Any, value: int) -> list[int]:
    strategy = _strategy(model)
    if strategy is None:
        return [value]
    spread = strategy.experimental_distribute_values_from_function(
        lambda _: tf.constant([value], tf.int64)
    )
    return strategy.gather(spread, axis=0).numpy().tolist()


def is_chief(model: Any) -> bool:
    return model.distribute_strategy.extended.should_checkpoint


def compile_forward(model: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of arrays with any number of rows, traced once."""
    traces: dict[tuple, Any] = {}

    def run(*arrays: np.ndarray) -> Any:
        shapes = tuple((None, *array.shape[1:]) for array in arrays)
        if shapes not in traces:
            traced = tf.function(function, autograph=False)
            traces[shapes] = traced.get_concrete_function(*map(tf.TensorSpec, shapes))
        target = function if model.run_eagerly else traces[shapes]
        outputs = target(*map(tf.convert_to_tensor, arrays))
        return tf.nest.map_structure(lambda output: output.numpy(), outputs)

    return run


def compile_steps(model: Any) -> Callable[[np.ndarray, np.ndarray, int], Logs]:
    """A function that trains on the first `count` batches of a block, and sums their logs."""
    strategy = _strategy(model)

    def one_step(features: Tensor, response: Tensor) -> Logs:
        if strategy is None:
            return model.train_step((features, response))
        shards = strategy.experimental_distribute_values_from_function(
            lambda context: _shard(features, context)
        )
        logs = strategy.run(model.train_step, args=((shards, response),))
        return strategy.experimental_local_results(logs)[0]

    step = one_step if model.run_eagerly else tf.function(one_step, autograph=False)

    def python_loop(features: np.ndarray, response: np.ndarray, count: int) -> Logs:
        batches = zip(features[:count], response[:count], strict=True)
        logs = [step(*map(tf.convert_to_tensor, batch)) for batch in batches]
        return tf.nest.map_structure(lambda *values: np.sum(values), *logs)

    @tf.function(jit_compile=model.jit_compile, autograph=False)
    def compiled_loop(features: Tensor, response: Tensor, count: Tensor) -> Logs:
        traced = step.get_concrete_function(features[0], response[0])  # type: ignore[attr-defined]

        def advance(index: Tensor, totals: Logs) -> tuple[Tensor, Logs]:
            logs = traced(features[index], response[index])
            return index + 1, tf.nest.map_structure(tf.add, totals, logs)

        zeros = {name: tf.zeros(()) for name in traced.structured_outputs}
        return tf.while_loop(lambda index, _: index < count, advance, (0, zeros))[1]

    # Collective operations can be neither compiled by XLA nor placed in a graph's loop.
    if model.run_eagerly or strategy is not None:
        return python_loop
    return lambda features, response, count: compiled_loop(features, response, np.int32(count))


def _shard(features: Tensor, context: Any) -> Tensor:
    """Equal shards, filled up from the first rows. The objective drops the filling."""
    size = -(-features.shape[0] // context.num_replicas_in_sync)
    rows = context.replica_id_in_sync_group * size + np.arange(size)
    return tf.gather(features, rows % features.shape[0])


def _strategy(model: Any) -> Any:
    return model._distribute_strategy  # Set by Keras only for a model made in a strategy's scope.
