"""JAX: the same stateful step, run as a pure function of the variables' values."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import keras
import numpy as np

from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends.runtime import Logs, Runtime, Step, Steps, Strategy
from keras_msrl.data.batch import Batch

xp, WIDEST_FLOAT = jax.numpy, "float32"


def _call_with(
    values: dict[int, Tensor], variables: Sequence, function: Callable[[], Any]
) -> tuple:
    """`function()` with `variables` set to `values` by id, and the values that it leaves."""
    mapping = [(v, values[id(v)]) for v in variables]
    with keras.StatelessScope(mapping, collect_losses=True) as scope:
        outputs = function()
        return outputs, {id(v): scope.get_current_value(v) for v in variables}


def _values(variables: Sequence) -> dict[int, Tensor]:
    return {id(variable): variable.value for variable in variables}


def differentiate(function: Callable[[], Any], variables: Sequence, state: Sequence) -> tuple:
    """As for TensorFlow. `state` is the other variables that `function` reads or updates."""
    fixed = _values(state)

    def pure(values: list[Tensor]) -> tuple:
        given = {id(v): value for v, value in zip(variables, values, strict=True)}
        return _call_with(fixed | given, [*state, *variables], function)

    traced: Any = jax.vjp(pure, [v.value for v in variables], has_aux=True)
    outputs, pull_back, left = traced
    for variable in state:
        variable.assign(left[id(variable)])
    return outputs, lambda cotangents: pull_back(cotangents)[0]


def as_tensor(array: np.ndarray) -> Tensor:
    return jax.numpy.asarray(array)


def gradient(function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
    return jax.grad(function)(point)


def snapshot(variables: Sequence) -> list[Tensor]:
    return [variable.value for variable in variables]


def replica() -> tuple[int, int]:
    return 0, 1


def gather(rows: Tensor) -> Tensor:
    return rows


def sum_over_replicas(values: list[Tensor]) -> list[Tensor]:
    return values


def check_strategy(strategy: Strategy) -> None:
    if strategy is not None:
        raise ValueError("A `tf.distribute` strategy needs the TensorFlow back end.")


def scope(strategy: Strategy) -> AbstractContextManager:
    return nullcontext()


def from_each_worker(strategy: Strategy, value: Any) -> list[Any]:
    return [value]


def local_batches(strategy: Strategy, stream: Any, element: Any) -> Sequence[Any]:
    return [element]


def is_chief(strategy: Strategy) -> bool:
    return True


def compile_forward(function: Callable[[Any], Any], runtime: Runtime) -> Callable[[Any], Any]:
    variables = runtime.variables

    @jax.jit
    def compiled(values: list[Tensor], arrays: Any) -> Any:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function(arrays)

    def run(arrays: Any) -> Any:
        # A GPU would otherwise round to 10 bits here, and disagree with the exported file.
        with jax.default_matmul_precision("highest"), jax.disable_jit(runtime.run_eagerly):
            return jax.device_get(compiled([v.value for v in variables], arrays))

    return run


def compile_steps(
    one_step: Step, total: Callable[[], Tensor], runtime: Runtime, warm_up: Callable[[Batch], None]
) -> Steps:
    variables = runtime.variables

    @jax.jit
    def step(values: list[Tensor], batch: Batch) -> tuple:
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            logs = one_step(batch)
            return [scope.get_current_value(v) for v in variables], logs

    @jax.jit
    def loop(values: list[Tensor], block: Batch, start: Tensor, stop: Tensor) -> tuple:
        def advance(index: Tensor, carried: tuple) -> tuple:
            values, logs = step(carried[0], _batch_at(block, index))
            return values, {name: carried[1][name].at[index].set(logs[name]) for name in logs}

        names = jax.eval_shape(step, values, _batch_at(block, 0))[1]
        empty = jax.numpy.zeros(len(jax.tree.leaves(block)[0]))
        values, logs = jax.lax.fori_loop(
            start, stop, advance, (values, dict.fromkeys(names, empty))
        )
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            void = 0 * total()
        return values, {name: own + void for name, own in logs.items()}

    def run(block: Batch, steps: range) -> Logs:
        with jax.disable_jit(runtime.run_eagerly):
            values, logs = loop([v.value for v in variables], block, steps.start, steps.stop)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return {name: own[steps.start : steps.stop] for name, own in jax.device_get(logs).items()}

    return run


def _batch_at(block: Batch, index: Tensor) -> Batch:
    return jax.tree.map(lambda values: values[index], block)
