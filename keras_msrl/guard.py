"""Keeps steps that are not finite away from the weights.

A block of steps runs unchecked, as checks inside it would slow both it and its compilation. A
block that fails is undone, and run again one step at a time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_msrl.backends import backend
from keras_msrl.formulas import Tensor

MAX_FAILED_STEPS = 20
SNAPSHOT_STEPS = 64

Logs = dict[str, np.ndarray]  # One value for each step. A skipped step has NaN.


class Guard:
    """Runs blocks of steps for the length of one `fit`."""

    def __init__(self, model: Any) -> None:
        self._model, self._train = model, model.make_train_function()
        states = [state for each in model.role_optimizers for state in each.variables]
        self._weights = model.changing_variables
        self._learned = [*self._weights, *states]
        self._counters = [model.optimizer.iterations, model.schedule.position, model.schedule.ramp]
        self._good = self._candidate = backend.snapshot(self._weights)
        self._steps_since_candidate = self._failed_steps = 0

    def run(self, x: np.ndarray, y: np.ndarray, count: int) -> Logs:
        """One step for each of the first `count` batches of `x` and `y`, which may be changed."""
        learned, counters = backend.snapshot(self._learned), backend.snapshot(self._counters)
        logs = self._train(x, y, count)
        self._model.mark_changed()
        if np.isfinite(list(logs.values())).all() and self._model.has_finite_weights():
            self._note_success(learned[: len(self._weights)], count)
            return logs
        _assign(self._learned, learned)
        if count == 1:
            self._note_failure()
            return {name: np.full(1, np.nan) for name in logs}
        _assign(self._counters, counters)
        steps = []
        for index in range(count):
            x[0], y[0] = x[index], y[index]
            steps.append(self.run(x, y, 1))
        return {name: np.concatenate([step[name] for step in steps]) for name in logs}

    def _note_success(self, before: list[Tensor], steps: int) -> None:
        self._failed_steps = 0
        self._steps_since_candidate += steps
        if self._steps_since_candidate >= SNAPSHOT_STEPS:
            # Weights count as good only once many finite steps have followed them.
            self._good, self._candidate, self._steps_since_candidate = self._candidate, before, 0

    def _note_failure(self) -> None:
        self._failed_steps += 1
        if self._failed_steps >= MAX_FAILED_STEPS:
            _assign(self._weights, self._good)
            raise FloatingPointError(
                f"Training stopped after {self._failed_steps} steps whose loss, gradient or update "
                "was not finite. The model holds its last good weights. Lower the learning rate, "
                "or look for a layer of your own that overflows or divides by zero."
            )


def _assign(variables: Sequence, values: list[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
