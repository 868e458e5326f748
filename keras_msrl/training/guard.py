"""Keeps steps that are not finite away from the weights.

A block of steps runs unchecked, as checks inside it would slow both it and its compilation. A
block that fails is undone, and run again one step at a time.
"""

from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np

from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends import backend
from keras_msrl.backends.runtime import Logs
from keras_msrl.data.batch import Batch
from keras_msrl.training.run import Run

MAX_FAILED_STEPS = 20
SNAPSHOT_STEPS = 64


class Guard:
    """Runs blocks of steps for the length of one `fit`."""

    def __init__(self, run: Run) -> None:
        self._run, self._weights = run, run.weights
        states = [state for each in run.optimizer.optimizers for state in each.variables]
        self._learned = [*self._weights, *states]
        self._counters = [run.optimizer.iterations, run.schedule.position, run.schedule.ramp]
        self._good = self._candidate = backend.snapshot(self._weights)
        self._steps_since_candidate = self._failed_steps = 0

    def run(self, block: Batch, steps: range, announce: Callable[[], None]) -> Iterator[Logs]:
        """One step for each of these batches of `block`.

        The logs come all at once, or after a failure step by step. `announce` precedes each.
        """
        announce()
        logs = self._attempt(block, steps)
        if len(steps) == 1 or np.isfinite(logs["loss"][0]):
            yield logs
            return
        for index in steps:
            if index > steps.start:
                announce()
            yield self._attempt(block, range(index, index + 1))

    def _attempt(self, block: Batch, steps: range) -> Logs:
        learned, counters = backend.snapshot(self._learned), backend.snapshot(self._counters)
        logs, count = self._run.steps(block, steps), len(steps)
        self._run.note_change()
        if np.isfinite(list(logs.values())).all():
            self._note_success(learned[: len(self._weights)], count)
            return logs
        _assign(self._learned, learned)
        if count == 1:
            self._note_failure()
        else:
            _assign(self._counters, counters)
        return {name: np.full(count, np.nan) for name in logs}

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


def _assign(variables: Sequence[keras.Variable], values: list[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
