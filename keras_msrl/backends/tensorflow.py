"""TensorFlow: gradients, and `tf.distribute` on several devices."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from keras_msrl._utils import tf_namespace
from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends.runtime import Strategy
from keras_msrl.backends.tf_compiling import as_tensor, compile_forward, compile_steps  # noqa: F401

xp, WIDEST_FLOAT = tf_namespace.xp, "float64"
_STRATEGIES = (
    tf.distribute.MirroredStrategy,
    tf.distribute.MultiWorkerMirroredStrategy,
    tf.distribute.OneDeviceStrategy,
)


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
    """Every replica's rows, in order. The gradient reaches only this one's own.

    It is one sum, where `all_gather` and its gradient would be five exchanges.
    """
    index, count = replica()
    if count == 1:
        return rows
    size = rows.shape[0]
    placed = tf.pad(rows, [(index * size, (count - 1 - index) * size), (0, 0)])
    placed = tf.ensure_shape(placed, (count * size, rows.shape[1]))
    (whole,) = sum_over_replicas([fixed := tf.stop_gradient(placed)])
    return whole + (placed - fixed)


def sum_over_replicas(values: list[Tensor]) -> list[Tensor]:
    if replica()[1] == 1 or not values:
        return values
    return tf.distribute.get_replica_context().all_reduce("sum", values)


def check_strategy(strategy: Strategy) -> None:
    """Each replica updates its own copy of the weights, and its worker feeds it from Python."""
    if strategy is not None and not isinstance(strategy, _STRATEGIES):
        names = ", ".join(own.__name__ for own in _STRATEGIES)
        raise ValueError(
            f"MSRL cannot train under {type(strategy).__name__}. It takes no strategy, or one of "
            f"{names}."
        )


def scope(strategy: Strategy) -> AbstractContextManager:
    return nullcontext() if strategy is None else strategy.scope()


def from_each_worker[Value](strategy: Strategy, value: Value) -> list[Value]:
    """Every worker's `value`, in their order. All of them must call this at the same point."""
    if strategy is None or len(strategy.extended.worker_devices) == strategy.num_replicas_in_sync:
        return [value]
    # The workers of a cluster run each other's graphs, so a pickle asks for no more trust.
    content = pickle.dumps(value)
    words = np.frombuffer(content + bytes(-len(content) % 8), np.int64)
    gathered, values = _gatherer(strategy)(np.append(len(words), words)).numpy(), []
    while len(gathered):
        own, gathered = np.split(gathered[1:], [gathered[0]])
        values.append(pickle.loads(own.tobytes()))
    return values


@lru_cache(maxsize=1)
def _gatherer(strategy: tf.distribute.Strategy) -> Callable[[np.ndarray], Tensor]:
    """Outside a trace, `strategy.gather` makes a new one for each call, and warns of that."""

    def gather(words: Tensor) -> Tensor:
        left = iter([words])  # Of a worker's several devices, the first sends them.
        parts = strategy.experimental_distribute_values_from_function(
            lambda _: next(left, words[:0])
        )
        return strategy.gather(parts, axis=0)

    return tf.function(gather, [tf.TensorSpec([None], tf.int64)], autograph=False)


def local_batches(strategy: Strategy, stream: Any, element: Any) -> Sequence[Any]:
    """An element of a distributed dataset holds a batch for each of this worker's devices."""
    if isinstance(stream, tf.distribute.DistributedDataset):
        return (strategy or tf.distribute.get_strategy()).experimental_local_results(element)
    return [element]


def is_chief(strategy: Strategy) -> bool:
    return strategy is None or strategy.extended.should_checkpoint
