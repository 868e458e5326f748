"""TensorFlow: gradients, and `tf.distribute` on several devices."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from keras_msrl._utils import tf_namespace
from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends.runtime import Strategy
from keras_msrl.backends.tf_compiling import as_tensor, compile_forward, compile_steps  # noqa: F401

xp, WIDEST_FLOAT = tf_namespace.xp, "float64"
_Value = TypeVar("_Value")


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


def scope(strategy: Strategy) -> AbstractContextManager:
    return nullcontext() if strategy is None else strategy.scope()


def from_each_worker(strategy: Strategy, value: _Value) -> list[_Value]:
    """Every worker's `value`, in their order. All of them must call this at the same point."""
    if strategy is None or len(strategy.extended.worker_devices) == strategy.num_replicas_in_sync:
        return [value]
    # The workers of a cluster run each other's graphs, so a pickle asks for no more trust.
    content = pickle.dumps(value)
    words = np.frombuffer(content + bytes(-len(content) % 8), np.int64)
    left = iter([words])  # Of a worker's several devices, the first sends it.
    parts = strategy.experimental_distribute_values_from_function(
        lambda _: tf.constant(np.append(len(own := next(left, words[:0])), own))
    )
    gathered, values = strategy.gather(parts, axis=0).numpy(), []
    while len(gathered):
        own, gathered = np.split(gathered[1:], [gathered[0]])
        values += [pickle.loads(own.tobytes())] if len(own) else []
    return values


def local_batches(strategy: Strategy, stream: Any, element: Any) -> Sequence[Any]:
    """An element of a distributed dataset holds a batch for each of this worker's devices."""
    if isinstance(stream, tf.distribute.DistributedDataset):
        return (strategy or tf.distribute.get_strategy()).experimental_local_results(element)
    return [element]


def is_chief(strategy: Strategy) -> bool:
    return strategy is None or strategy.extended.should_checkpoint
