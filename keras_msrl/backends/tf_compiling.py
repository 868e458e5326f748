"""TensorFlow's traces: a forward pass for any number of rows, and a loop over a block of steps."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import tensorflow as tf
from keras import tree

from keras_msrl._utils import tf_private
from keras_msrl._utils.tensors import Tensor
from keras_msrl._utils.tf_precision import full_precision_products
from keras_msrl.backends.runtime import Logs, Runtime, Step, Steps
from keras_msrl.backends.tf_sharing import shared
from keras_msrl.data.batch import Batch

# On a CPU, TensorFlow's own kernels for these are several times as fast as XLA's.
_SLOW_UNDER_XLA = re.compile("Conv|Depthwise|Pool|Resize|ScaleAndTranslate|ImageProjective")

Arrays = Any  # Any structure of arrays, in which None stands for an absent one.
_map = partial(tree.map_structure, none_is_leaf=False)


def compile_forward(function: Callable[[Any], Any], runtime: Runtime) -> Callable[[Arrays], Any]:
    """`function` of arrays with any number of rows, traced once for each structure."""
    traces: dict[tuple, tf_private.Trace] = {}

    def run(arrays: Arrays) -> Any:
        with full_precision_products():
            if runtime.run_eagerly:
                return _to_numpy(function(_map(tf.convert_to_tensor, arrays)))
            leaves = tree.flatten(arrays)
            if (key := _signature(leaves, from_axis=1)) not in traces:
                specs = _map(lambda array: _spec((None, *array.shape[1:]), array), arrays)
                traces[key] = _trace(function, specs)
            return _to_numpy(tf_private.call_flat(traces[key], _tensors(leaves)))

    return run


def compile_steps(step: Step, runtime: Runtime, warm_up: Callable[[Batch], None]) -> Steps:
    """`warm_up` traces, on one batch, what else a fit will need. It runs while XLA compiles."""
    # Collective operations can be neither compiled by XLA nor placed in a graph's loop.
    if runtime.run_eagerly or runtime.strategy is not None:
        return _python_loop(step, runtime)
    loops: dict[tuple, _Loop] = {}

    def run(block: Batch, count: int) -> Logs:
        leaves = tree.flatten(block)
        if (key := _signature(leaves)) in loops:
            return loops[key](leaves, count)
        loop = _Loop(step, _map(lambda array: _spec(array.shape, array), block))
        logs = _first_call(loop, block, count, runtime, warm_up)
        loops[key] = loop
        return logs

    return run


class _Loop:
    """A step, traced for blocks of one shape."""

    def __init__(self, step: Step, specs: Batch) -> None:
        self._specs = specs
        self._step = _trace(
            step, _map(lambda spec: tf.TensorSpec(spec.shape[1:], spec.dtype), specs)
        )
        self._names = list(self._step.structured_outputs)

    def suits_xla(self) -> bool:
        operations = tf_private.operations_of(self._step.graph)
        has_gpu = bool(tf.config.list_logical_devices("GPU"))
        return has_gpu or not any(_SLOW_UNDER_XLA.search(each.type) for each in operations)

    def trace(self, *, jit_compile: bool) -> None:
        specs = self._specs, tf.TensorSpec((), tf.int32)
        self._loop = _trace(lambda pair: self._steps(*pair), specs, jit_compile=jit_compile)
        self._call = (
            shared(self._loop) if jit_compile else partial(tf_private.call_flat, self._loop)
        )

    def __call__(self, leaves: list[np.ndarray | None], count: int) -> Logs:
        table = self._call(_tensors([*leaves, np.int32(count)]))[0].numpy()
        return dict(zip(self._names, table[:count].T, strict=True))

    def _steps(self, block: Batch, count: Tensor) -> list[Tensor]:
        leaves = [leaf for leaf in tree.flatten(block) if leaf is not None]
        size = leaves[0].shape[0]

        def advance(index: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
            logs = self._step(*(tf.gather(leaf, index) for leaf in leaves))
            row = tf.stack([logs[name] for name in self._names])
            return index + 1, tf.where(tf.equal(tf.range(size), index)[:, None], row, table)

        empty = tf.zeros((size, len(self._names)))
        return [tf.while_loop(lambda index, _: index < count, advance, (0, empty))[1]]


def _first_call(
    loop: _Loop, block: Batch, count: int, runtime: Runtime, warm_up: Callable[[Batch], None]
) -> Logs:
    leaves, is_auto = tree.flatten(block), runtime.jit_compile == "auto"
    if loop.suits_xla() if is_auto else runtime.jit_compile:
        loop.trace(jit_compile=True)
        # XLA names an operation that it lacks as it compiles, before any weight has changed.
        refusals = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError) if is_auto else ()
        with suppress(*refusals), ThreadPoolExecutor(1) as pool:
            # Compiling frees Python, and begins on one core.
            pool.submit(warm_up, _map(lambda array: array[0], block))
            return loop(leaves, count)
    runtime.note_jit(False)
    loop.trace(jit_compile=False)
    return loop(leaves, count)


def _python_loop(step: Step, runtime: Runtime) -> Steps:
    strategy = runtime.strategy

    def one_step(batch: Batch) -> dict[str, Tensor]:
        if strategy is None:
            return step(batch)
        shards = strategy.experimental_distribute_values_from_function(
            lambda context: _map(partial(_shard, context=context), batch.inputs)
        )
        logs = strategy.run(step, args=(batch._replace(inputs=shards),))
        return strategy.experimental_local_results(logs)[0]

    traces: dict[tuple, tf_private.Trace] = {}

    def call(batch: Batch) -> dict[str, Tensor]:
        if runtime.run_eagerly:
            return one_step(_map(tf.convert_to_tensor, batch))
        leaves = tree.flatten(batch)
        if (key := _signature(leaves)) not in traces:
            traces[key] = _trace(one_step, _map(lambda array: _spec(array.shape, array), batch))
        return traces[key](*_tensors(leaves))

    def run(block: Batch, count: int) -> Logs:
        logs = [call(_map(itemgetter(index), block)) for index in range(count)]
        return {name: np.array([step[name] for step in logs]) for name in logs[0]}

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


def _signature(leaves: list[np.ndarray | None], from_axis: int = 0) -> tuple:
    return tuple(None if leaf is None else (leaf.shape[from_axis:], leaf.dtype) for leaf in leaves)


def _spec(shape: tuple, array: np.ndarray) -> tf.TensorSpec:
    return tf.TensorSpec(shape, tf.string if array.dtype == object else array.dtype)


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [
        tf.convert_to_tensor(leaf, tf.string if leaf.dtype == object else None)
        for leaf in leaves
        if leaf is not None
    ]


def _to_numpy(outputs: Any) -> Any:
    if isinstance(outputs, dict):
        return {name: output.numpy() for name, output in outputs.items()}
    return outputs.numpy()


def _shard(features: Tensor, context: Any) -> Tensor:
    """Equal shards, filled up from the first rows. The objective drops the filling."""
    size = -(-features.shape[0] // context.num_replicas_in_sync)
    rows = context.replica_id_in_sync_group * size + np.arange(size)
    return tf.gather(features, rows % features.shape[0])
