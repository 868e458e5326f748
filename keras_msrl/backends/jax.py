"""JAX: the same stateful step, run as a pure function of the variables' values."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import keras
import numpy as np

from keras_msrl.formulas import Tensor

xp, WIDEST_FLOAT = jax.numpy, "float32"


def _call_with(
    values: dict[int, Tensor], variables: Sequence, function: Callable[[], Any]
) -> tuple:
    """`function()` with `variables` set to `values` by id, and the values that it leaves."""
    with keras.StatelessScope([(v, values[id(v)]) for v in variables]) as scope:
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


def scope(model: Any) -> AbstractContextManager:
    return nullcontext()


def from_each_worker(model: Any, value: int) -> list[int]:
    return [value]


def is_chief(model: Any) -> bool:
    return True


def compile_forward(model: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    def pure(values: list[Tensor], *arrays: Tensor) -> Any:
        with keras.StatelessScope(list(zip(model.variables, values, strict=True))):
            return function(*arrays)

    compiled = jax.jit(pure)

    def run(*arrays: np.ndarray) -> Any:
        # A GPU would otherwise round to 10 bits here, and disagree with the exported file.
        with jax.default_matmul_precision("highest"), jax.disable_jit(model.run_eagerly):
            return jax.device_get(compiled([v.value for v in model.variables], *arrays))

    return run


def compile_steps(model: Any) -> Callable[[np.ndarray, np.ndarray, int], dict[str, Tensor]]:
    variables = [*model.variables, *model.optimizer.variables]

    @jax.jit
    def step(values: list[Tensor], features: Tensor, response: Tensor) -> tuple:
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            logs = model.train_step((features, response))
            return [scope.get_current_value(v) for v in variables], logs

    @jax.jit
    def loop(values: list[Tensor], features: Tensor, response: Tensor, count: Tensor) -> tuple:
        def advance(index: Tensor, carried: tuple) -> tuple:
            values, logs = step(carried[0], features[index], response[index])
            return values, {name: carried[1][name].at[index].set(logs[name]) for name in logs}

        names = jax.eval_shape(step, values, features[0], response[0])[1]
        return jax.lax.fori_loop(
            0, count, advance, (values, dict.fromkeys(names, jax.numpy.zeros(len(features))))
        )

    def run(features: np.ndarray, response: np.ndarray, count: int) -> dict[str, Tensor]:
        with jax.disable_jit(model.run_eagerly):
            values, logs = loop([v.value for v in variables], features, response, count)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return {name: values[:count] for name, values in jax.device_get(logs).items()}

    return run
