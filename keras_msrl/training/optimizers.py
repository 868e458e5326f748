"""The optimizers of R, D and Q."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_msrl._utils.keras_private import copy_optimizer

ROLES = ("optimizer", "critic_optimizer", "reference_optimizer")
RATE, DECAY, BETA_2 = 1e-2, 0.05, 0.99
type Choice = str | dict | keras.Optimizer | None


def choose_optimizers(
    given: Sequence[Choice], *, dim: int, has_own_representer: bool
) -> list[keras.Optimizer]:
    """One optimizer each for R, D and Q. A critic without its own gets a copy of R's."""
    rate, decay = (2e-3, 0.01) if has_own_representer else (RATE, DECAY)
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
    chosen: list[keras.Optimizer] = []
    for role, value, default in zip(ROLES, given, defaults, strict=True):
        if value is None and given[0] is None:
            optimizer = keras.optimizers.Adam(beta_2=BETA_2, **default)
        else:
            optimizer = keras.optimizers.get(chosen[0] if value is None else value)
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            optimizer = optimizer.inner_optimizer  # `train_step` does its own scaling.
        if isinstance(optimizer, keras.optimizers.MultiOptimizer):
            raise ValueError(f"`{role}` cannot be a MultiOptimizer. Pass each of {ROLES}.")
        if any(optimizer is other for other in chosen):
            optimizer = copy_optimizer(optimizer, str(default["name"]))
        chosen.append(optimizer)
    return chosen


def fresh_copies(by_role: Sequence[keras.Optimizer]) -> dict[str, keras.Optimizer]:
    return {role: copy_optimizer(own, own.name) for role, own in zip(ROLES, by_role, strict=True)}
