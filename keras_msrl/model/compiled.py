"""A model's functions, traced on first use. They last until it is compiled or assembled again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import keras
import numpy as np

from keras_msrl._utils.tensors import Tensor
from keras_msrl.backends import backend
from keras_msrl.backends.runtime import Runtime, Step, Steps
from keras_msrl.data.batch import Batch
from keras_msrl.data.schema import Features


@dataclass
class Compiled:
    runtime: Runtime
    train_step: Step
    test_step: Step
    represent: Callable[[Features], Tensor]
    dim: int
    has_own_representer: bool  # The default one predicts in NumPy.
    changing_variables: Callable[[], list[keras.Variable]]

    def steps(self, optimizer: keras.Optimizer) -> Steps:
        runtime = replace(self.runtime, variables=[*self.runtime.variables, *optimizer.variables])
        weights = self.changing_variables()

        def total() -> Tensor:
            sums = (backend.xp.sum(keras.ops.convert_to_tensor(own.value)) for own in weights)
            return sum(backend.xp.astype(own, "float32") for own in sums)

        return backend.compile_steps(self.train_step, total, runtime, self._warm_up)

    @cached_property
    def test(self) -> Callable[[Batch], dict[str, np.ndarray]]:
        return backend.compile_forward(self.test_step, self.runtime)

    @cached_property
    def outputs(self) -> Callable[[Features], np.ndarray]:
        return backend.compile_forward(self.represent, self.runtime)

    def _warm_up(self, batch: Batch) -> None:
        """Trace what a fit needs after its first steps. Any error here recurs at the real call."""
        if self.has_own_representer:
            self.test(batch)
            self.outputs(batch.inputs)
        else:  # Out of fold, as it most often validates.
            outputs = np.zeros((batch.response.rows, self.dim), np.float32)
            self.test(batch._replace(inputs={}, outputs=outputs))
