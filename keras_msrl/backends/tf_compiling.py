"""TensorFlow's traces: a forward pass for any number of rows, and a loop over a block of steps."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import numpy as np
import tensorflow as tf
from keras import tree

from keras_msrl._utils import tf_private
from keras_msrl._utils.native_log import without_chatter
from keras_msrl._utils.structures import map_arrays
from keras_msrl._utils.tensors import Tensor
from keras_msrl._utils.tf_precision import full_precision_products
from keras_msrl.backends.runtime import Logs, Runtime, Step, Steps
from keras_msrl.backends.tf_sharing import shared
from keras_msrl.data.batch import Batch

# On a CPU, TensorFlow's own kernels for these are several times as fast as XLA's.
_SLOW_UNDER_XLA = re.compile("Conv|Depthwise|Pool|Resize|ScaleAndTranslate|ImageProjective")

type Arrays = Any  # Any structure of arrays, in which None stands for an absent one.


def as_tensor(array: np.ndarray) -> Tensor:
    return tf.convert_to_tensor(array, tf.string if array.dtype == object else None)


def compile_forward(function: Callable[[Any], Any], runtime: Runtime) -> Callable[[Arrays], Any]:
    """`function` of arrays with any number of rows, traced once for each structure."""
    traced = _by_signature(partial(_trace, function), any_rows=True)

    def run(arrays: Arrays) -> Any:
        with full_precision_products():
            if runtime.run_eagerly:
                return _to_numpy(function(map_arrays(as_tensor, arrays)))
            trace, tensors = traced(arrays)
            return _to_numpy(tf_private.call_flat(trace, tensors))

    return run


def compile_steps(
    step: Step, total: Callable[[], Tensor], runtime: Runtime, warm_up: Callable[[Batch], None]
) -> Steps:
    """`total` is the sum of the weights.

    `warm_up` traces, on one batch, what else a fit will need. It runs while XLA compiles.
    """
    # Collective operations can be neither compiled by XLA nor placed in a graph's loop.
    if runtime.run_eagerly or runtime.strategy is not None:
        return _python_loop(step, total, runtime)
    traced = _by_signature(partial(_Loop, step, total))
    loaded: list[Any] = []

    def run(block: Batch, steps: range) -> Logs:
        if not steps.start:
            loaded[:] = traced(block)
        loop, tensors = loaded
        if loop.has_run:
            return loop(tensors, steps)
        first_batch = map_arrays(itemgetter(0), block)
        return _first_call(loop, tensors, steps, runtime, partial(warm_up, first_batch))

    return run


class _Loop:
    """A step, traced for blocks of one shape."""

    def __init__(self, step: Step, total: Callable[[], Tensor], specs: Batch) -> None:
        self._specs, self._total, self.has_run = specs, total, False
        self._step = _trace(
            step, map_arrays(lambda spec: tf.TensorSpec(spec.shape[1:], spec.dtype), specs)
        )
        self._names = list(self._step.structured_outputs)

    def suits_xla(self) -> bool:
        operations = tf_private.operations_of(self._step.graph)
        has_gpu = bool(tf.config.list_logical_devices("GPU"))
        return has_gpu or not any(_SLOW_UNDER_XLA.search(each.type) for each in operations)

    def trace(self, *, jit_compile: bool) -> None:
        specs = self._specs, tf.TensorSpec((2,), tf.int32)
        self._loop = _trace(lambda pair: self._steps(*pair), specs, jit_compile=jit_compile)
        self._call = (
            shared(self._loop) if jit_compile else partial(tf_private.call_flat, self._loop)
        )

    def __call__(self, block: list[Tensor], steps: range) -> Logs:
        table = self._call([*block, _ends_of(steps)])[0].numpy()
        self.has_run = True
        return dict(zip(self._names, table[steps.start : steps.stop].T, strict=True))

    def _steps(self, block: Batch, ends: Tensor) -> list[Tensor]:
        leaves = [leaf for leaf in tree.flatten(block) if leaf is not None]
        size = leaves[0].shape[0]

        def advance(index: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
            logs = self._step(*(tf.gather(leaf, index) for leaf in leaves))
            row = tf.stack([logs[name] for name in self._names])
            return index + 1, tf.where(tf.equal(tf.range(size), index)[:, None], row, table)

        empty = tf.zeros((size, len(self._names)))
        start, stop = tf.unstack(ends)
        table = tf.while_loop(lambda index, _: index < stop, advance, (start, empty))[1]
        return [table + 0 * self._total()]


@lru_cache(maxsize=256)
def _ends_of(steps: range) -> Tensor:
    return tf.constant([steps.start, steps.stop])


def _first_call(
    loop: _Loop, block: list[Tensor], steps: range, runtime: Runtime, warm_up: Callable[[], None]
) -> Logs:
    is_auto = runtime.jit_compile == "auto"
    if loop.suits_xla() if is_auto else runtime.jit_compile:
        loop.trace(jit_compile=True)
        # XLA names an operation that it lacks as it compiles, before any weight has changed.
        refusals = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) if is_auto else ()
        with suppress(*refusals), without_chatter, ThreadPoolExecutor(1) as pool:
            # Compiling frees Python, and begins on one core.
            pool.submit(warm_up)
            return loop(block, steps)
    runtime.note_jit(False)
    loop.trace(jit_compile=False)
    return loop(block, steps)


def _python_loop(step: Step, total: Callable[[], Tensor], runtime: Runtime) -> Steps:
    strategy, summed = runtime.strategy, compile_forward(lambda _: total(), runtime)

    def one_step(batch: Batch) -> dict[str, Tensor]:
        if strategy is None:
            return step(batch)
        shards = strategy.experimental_distribute_values_from_function(
            lambda context: map_arrays(
                partial(_shard, context=context, unit=runtime.members), batch.inputs
            )
        )
        logs = strategy.run(step, args=(batch._replace(inputs=shards),))
        return strategy.experimental_local_results(logs)[0]

    traced = _by_signature(partial(_trace, one_step))

    def call(batch: Batch) -> dict[str, Tensor]:
        if runtime.run_eagerly:
            return one_step(map_arrays(as_tensor, batch))
        trace, tensors = traced(batch)
        return trace(*tensors)

    def run(block: Batch, steps: range) -> Logs:
        logs = [call(map_arrays(itemgetter(index), block)) for index in steps]
        void = 0.0 if np.isfinite(summed(())) else np.nan
        return {name: np.array([step[name] for step in logs]) + void for name in logs[0]}

    return run


def _trace(
    function: Callable[[Any], Any], specs: Any, *, jit_compile: bool = False
) -> tf_private.Trace:
    """The result takes the leaves of `specs` that are not None, in order."""
    leaves = tree.flatten(specs)

    def of_leaves(*tensors: Tensor) -> Any:
        given = iter(tensors)
        filled = [None if leaf is None else next(given) for leaf in leaves]
        return function(tree.pack_sequence_as(specs, filled))

    wrapped = tf.function(of_leaves, autograph=False, jit_compile=jit_compile or None)
    trace = wrapped.get_concrete_function(*(leaf for leaf in leaves if leaf is not None))
    tf_private.release_custom_gradients(trace.graph)
    return trace


def _by_signature[Made](
    make: Callable[[Any], Made], *, any_rows: bool = False
) -> Callable[[Arrays], tuple[Made, list[Tensor]]]:
    """From arrays to `make` of their specs, which runs once for each, and to their tensors."""
    made: dict[tuple, Made] = {}

    def shape(array: np.ndarray) -> tuple:
        return (None, *array.shape[1:]) if any_rows else array.shape

    def spec(array: np.ndarray) -> tf.TensorSpec:
        return tf.TensorSpec(shape(array), tf.string if array.dtype == object else array.dtype)

    def look_up(arrays: Arrays) -> tuple[Made, list[Tensor]]:
        leaves = tree.flatten(arrays)
        key = tuple(None if leaf is None else (shape(leaf), leaf.dtype) for leaf in leaves)
        if key not in made:
            made[key] = make(map_arrays(spec, arrays))
        return made[key], [as_tensor(leaf) for leaf in leaves if leaf is not None]

    return look_up


def _to_numpy(outputs: Any) -> Any:
    if isinstance(outputs, dict):
        return {name: output.numpy() for name, output in outputs.items()}
    return outputs.numpy()


def _shard(features: Tensor, context: Any, unit: int) -> Tensor:
    """Equal shards, filled up from the first rows. The objective drops the filling."""
    size = unit * -(-features.shape[0] // unit // context.num_replicas_in_sync)
    rows = context.replica_id_in_sync_group * size + np.arange(size)
    return tf.gather(features, rows % features.shape[0])
