"""TensorFlow: gradients, and `tf.distribute` on several devices."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tensorflow as tf

from keras_msrl._utils import tf_namespace
from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends.runtime import Strategy
from keras_msrl.backends.tf_compiling import as_tensor, compile_forward, compile_steps  # noqa: F401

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


def scope(strategy: Strategy) -> AbstractContextManager:
    return nullcontext() if strategy is None else strategy.scope()


def from_each_worker(strategy: Strategy, value: int) -> list[int]:
    if strategy is None or len(strategy.extended.worker_devices) == strategy.num_replicas_in_sync:
        return [value]
    spread = strategy.experimental_distribute_values_from_function(
        lambda _: tf.constant([value], tf.int64)
    )
    return strategy.gather(spread, axis=0).numpy().tolist()


def is_chief(strategy: Strategy) -> bool:
    return strategy is None or strategy.extended.should_checkpoint
