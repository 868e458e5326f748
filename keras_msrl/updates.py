"""Optimizers, the schedule, and one update of a network's weights."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_msrl.backends import backend
from keras_msrl.formulas import Tensor

ROLES = ("optimizer", "critic_optimizer", "reference_optimizer")
RAMP_SHARE = 0.1


def choose_optimizers(given: Sequence[Any], *, dim: int, has_own_representer: bool) -> list[Any]:
    """One optimizer each for R, D and Q. A critic without its own gets a copy of R's."""
    rate, decay = (2e-3, 0.01) if has_own_representer else (1e-2, 0.05)
    chase = float(np.clip(0.024 / dim, 5e-3, 1.2e-2))  # With more room, a quick Q unsettles R.
    defaults = [
        {
            "learning_rate": rate,
            "weight_decay": decay,
            "global_clipnorm": 1.0,
            "name": "representer",
        },
        {"learning_rate": 1e-2, "global_clipnorm": 1.0, "name": "critic"},
        {"learning_rate": chase, "beta_1": 0.5, "name": "reference_critic"},
    ]
    chosen: list[Any] = []
    for role, value, default in zip(ROLES, given, defaults, strict=True):
        if value is None and given[0] is None:
            optimizer = keras.optimizers.Adam(beta_2=0.99, **default)
        else:
            optimizer = keras.optimizers.get(chosen[0] if value is None else value)
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            optimizer = optimizer.inner_optimizer  # `train_step` does its own scaling.
        if isinstance(optimizer, keras.optimizers.MultiOptimizer):
            raise ValueError(f"`{role}` cannot be a MultiOptimizer. Pass each of {ROLES}.")
        if any(optimizer is other for other in chosen):
            optimizer = type(optimizer).from_config(
                optimizer.get_config() | {"name": default["name"]}
            )
        chosen.append(optimizer)
    return chosen


class Schedule(keras.layers.Layer):
    """Where training stands. It is saved with the weights, so a resumed run is the same run."""

    def __init__(self) -> None:
        super().__init__(dtype="float32", name="schedule")
        counter = {"shape": (), "initializer": "zeros", "dtype": "int32", "trainable": False}
        self.seed = self.add_weight(**counter)
        self.position = self.add_weight(**counter)  # Steps into the current `fit`.
        self.horizon = self.add_weight(**counter)  # Steps in the current `fit`.
        self.ramp = self.add_weight((), "zeros", trainable=False)
        self.built = True

    def advance(self) -> tuple[Tensor, Tensor]:
        """The learning-rate multiplier, and the ramp of the penalties, for this step.

        Each `fit` warms up and then decays along a cosine. The ramp rises once, and stays.
        """
        done = ops.cast(self.position.value, "float32")
        horizon = ops.maximum(ops.cast(self.horizon.value, "float32"), done + 1)
        warm_up = ops.minimum(1.0, (done + 1) / ops.minimum(0.05 * horizon, 200.0))
        ramp = ops.minimum(1.0, self.ramp.value + 1 / ops.minimum(RAMP_SHARE * horizon, 1000.0))
        self.position.assign_add(1)
        self.ramp.assign(ramp)
        return warm_up * (0.5 + 0.5 * ops.cos(np.pi * done / horizon)), ramp


def descend(optimizer: Any, gradients: list[Tensor], variables: Sequence, rate: Tensor) -> None:
    """Apply `rate` times the optimizer's step.

    Every replica holds the whole gradient. Keras clips and then sums over replicas, so only the
    first contributes, and the update is the one that a single device would make.
    """
    if not variables:
        return
    index, count = backend.replica()
    if count > 1:
        gradients = [ops.where(ops.equal(index, 0), gradient, 0.0) for gradient in gradients]
    before = backend.snapshot(variables)
    optimizer.apply(gradients, variables)
    for variable, old in zip(variables, before, strict=True):
        variable.assign(old + rate * (variable.value - old))
